//go:build kind

// Command probe is the one program in the image that the kind tests use for backends and for clients.
//
//	probe get GATEWAY ADDRESS   routes ADDRESS through GATEWAY and prints the page there
//	probe ANYTHING              serves, on port 8080, a page with its node's name and the client's address
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/vishvananda/netlink"
)

func main() {
	if len(os.Args) == 4 && os.Args[1] == "get" {
		if err := get(os.Args[2], os.Args[3]); err != nil {
			log.Fatal(err)
		}
		return
	}
	log.Fatal(http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprintln(w, os.Getenv("NODE_NAME"), client)
	})))
}

func get(gateway, address string) error {
	route := &netlink.Route{Dst: netlink.NewIPNet(net.ParseIP(address)), Gw: net.ParseIP(gateway)}
	if err := netlink.RouteAdd(route); err != nil {
		return err
	}
	client := http.Client{Timeout: 5 * time.Second}
	response, err := client.Get("http://" + net.JoinHostPort(address, "80"))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}
