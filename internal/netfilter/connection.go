package netfilter

import (
	"cmp"
	"errors"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	// socketBuffer holds a transaction, or its acknowledgements. The default has no room for a Service with a few
	// thousand ports.
	socketBuffer = 4 << 20
	// replyLimit bounds a call to the kernel, which may first wait for modprobe or for a large transaction of
	// kube-proxy's. The library waits for a reply to each message, and the kernel may refuse a whole batch with one.
	replyLimit = 10 * time.Second
)

// batch collects the messages of one transaction.
type batch = nftables.Conn

// generation changes with every transaction, whoever makes it.
type generation [2]byte

// connection is a socket to nftables on which no call waits for ever. It opens when it is first used, and again after
// a failure. It is for one goroutine at a time.
type connection struct {
	// options are added to the socket's own.
	options []nftables.ConnOption
	// limit replaces replyLimit, unless it is zero.
	limit time.Duration

	nft    *nftables.Conn
	socket *netlink.Conn
}

func (c *connection) do(call func(*nftables.Conn) error) (err error) {
	if c.nft == nil {
		err = c.open()
	}
	if err == nil {
		err = c.extendDeadline()
	}
	if err == nil {
		err = call(c.nft)
	}
	if err != nil {
		// The socket may still hold replies.
		c.close()
	}
	return err
}

// commit makes one transaction.
func (c *connection) commit(fill func(*batch) error) error {
	return c.do(func(nft *nftables.Conn) error {
		if err := fill(nft); err != nil {
			return err
		}
		return nft.Flush()
	})
}

func (c *connection) open() (err error) {
	prepare := nftables.WithSockOptions(func(socket *netlink.Conn) error {
		c.socket = socket
		return errors.Join(socket.SetWriteBuffer(socketBuffer), socket.SetReadBuffer(socketBuffer), c.extendDeadline())
	})
	// Closing a netfilter socket waits for the kernel, so this one lasts.
	options := append([]nftables.ConnOption{nftables.AsLasting(), prepare}, c.options...)
	if c.nft, err = nftables.New(options...); err != nil {
		return err
	}
	// A single message gets its single reply, so a kernel without nf_tables is found out at once.
	_, err = c.askGeneration()
	return err
}

func (c *connection) extendDeadline() error {
	return c.socket.SetDeadline(time.Now().Add(cmp.Or(c.limit, replyLimit)))
}

// generation opens no socket: on a kernel without nf_tables, each try would run modprobe.
func (c *connection) generation() (g generation, err error) {
	if c.nft == nil {
		return g, unix.ENOTCONN
	}
	err = c.do(func(*nftables.Conn) (err error) {
		g, err = c.askGeneration()
		return err
	})
	return g, err
}

func (c *connection) askGeneration() (generation, error) {
	// The header of nfnetlink has a family, a version, and in this reply, the generation's low bytes.
	const headerLength = 4
	replies, err := c.socket.Execute(netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETGEN, Flags: netlink.Request},
		Data:   make([]byte, headerLength),
	})
	if err != nil {
		return generation{}, err
	}
	if len(replies) == 0 || len(replies[0].Data) < headerLength {
		return generation{}, unix.EBADMSG
	}
	return generation(replies[0].Data[2:headerLength]), nil
}

func (c *connection) close() {
	if c.socket != nil {
		_ = c.socket.Close() // nothing is pending that an error could concern
	}
	c.nft, c.socket = nil, nil
}
