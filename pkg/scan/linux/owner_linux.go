package linux

import (
	"encoding/binary"
	"errors"
	"net/netip"
)

// ConnectionOwner returns the user who made the client's end of a TCP connection in the caller's network namespace.
func (*System) ConnectionOwner(client, server netip.AddrPort) (uint32, error) {
	const uidAt = 64 // in struct inet_diag_msg
	var owners []uint32
	note := func(body []byte) error {
		socket, err := parseInetDiag(body)
		// A socket that its process has closed has no inode, and the kernel gives root as its owner.
		if err == nil && socket.Local == client && socket.Remote == server && socket.End != 0 {
			owners = append(owners, hostOrder.Uint32(body[uidAt:]))
		}
		return err
	}
	// An IPv6 socket can connect to an IPv4 address.
	if err := dumpSockets(note, connectionRequest(linuxInet, client, server), connectionRequest(linuxInet6, client, server)); err != nil {
		return 0, err
	}
	if len(owners) != 1 {
		return 0, errors.New("no single open socket is the client's")
	}
	return owners[0], nil
}

// connectionRequest asks only for the sockets with the connection's two ports.
func connectionRequest(family byte, client, server netip.AddrPort) []byte {
	const (
		// in struct inet_diag_req_v2
		localPortAt  = netlinkHeaderSize + 8
		remotePortAt = netlinkHeaderSize + 10
	)
	request := inetDiagRequest(family, 1<<tcpEstablished)
	binary.BigEndian.PutUint16(request[localPortAt:], client.Port())
	binary.BigEndian.PutUint16(request[remotePortAt:], server.Port())
	return request
}
