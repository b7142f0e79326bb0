package layer2

import (
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls are made for every probe and answer, on sockets that never block. The usual wrappers tell Go's scheduler
// of each, which wakes a thread to watch over it, at more cost than the call.

func read(fd int, buffer []byte) (int, error) {
	return transfer(unix.SYS_READ, fd, buffer)
}

func write(fd int, packet []byte) error {
	_, err := transfer(unix.SYS_WRITE, fd, packet)
	return err
}

func transfer(call uintptr, fd int, data []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// receiveFrom reads one packet, and returns its source.
func receiveFrom(fd int, buffer []byte) (n int, from netip.Addr, err error) {
	var name unix.RawSockaddrInet6
	length := uint32(unsafe.Sizeof(name))
	size, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])),
		uintptr(len(buffer)), 0, uintptr(unsafe.Pointer(&name)), uintptr(unsafe.Pointer(&length)))
	switch {
	case errno != 0:
		return 0, from, errno
	case name.Family == unix.AF_INET:
		return int(size), netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(&name)).Addr), nil
	}
	return int(size), netip.AddrFrom16(name.Addr), nil
}

// sendOnLink sends one packet to a neighbour on the link with an index, and never through a router.
func sendOnLink(fd int, packet []byte, to netip.Addr, index int) error {
	name := unsafe.Pointer(&unix.RawSockaddrInet6{Family: unix.AF_INET6, Addr: to.As16(), Scope_id: uint32(index)})
	length := uintptr(unix.SizeofSockaddrInet6)
	if to.Is4() {
		name = unsafe.Pointer(&unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: to.As4()})
		length = unix.SizeofSockaddrInet4
	}
	_, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&packet[0])),
		uintptr(len(packet)), unix.MSG_DONTROUTE, uintptr(name), length)
	if errno != 0 {
		return errno
	}
	return nil
}
