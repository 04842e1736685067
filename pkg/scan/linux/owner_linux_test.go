package linux

import (
	"net"
	"os"
	"testing"
)

func TestOnlyAnOpenConnectionHasAnOwner(t *testing.T) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	server := listener.Addr().(*net.TCPAddr)
	connection, err := net.DialTCP("tcp4", nil, server)
	if err != nil {
		t.Fatal(err)
	}
	client := connection.LocalAddr().(*net.TCPAddr).AddrPort()
	if uid, err := new(System).ConnectionOwner(client, server.AddrPort()); err != nil || int(uid) != os.Geteuid() {
		t.Errorf("got uid %d, %v", uid, err)
	}
	// The kernel lists what remains of a closed socket as root's.
	if err := connection.Close(); err != nil {
		t.Fatal(err)
	}
	if uid, err := new(System).ConnectionOwner(client, server.AddrPort()); err == nil {
		t.Errorf("a closed socket is taken for uid %d's", uid)
	}
}
