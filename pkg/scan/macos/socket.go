package macos

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

const socketSize = 792 // struct socket_fdinfo

// anySocket is a socket of any kind.
type anySocket struct {
	proc.Socket
	// active is set for a TCP or Unix stream socket that listens or is connected.
	active bool
	// ipv4 is set if a TCP socket speaks IPv4, which one bound to :: may do as well.
	ipv4 bool
	// disconnected is set once a connection is over in both directions. A shutdown alone does not set it.
	disconnected bool
	// datagram is set for a UDP socket that has a port.
	datagram bool
	// datagramPeer is where a UDP socket is connected to. Its port is zero if it is not.
	datagramPeer netip.AddrPort
}

func parseSocket(raw []byte) (anySocket, error) {
	const (
		handleAt = 160
		stateAt  = 192
		kindAt   = 256

		kindIP   = 1
		kindTCP  = 2
		kindUnix = 3

		isDisconnected = 0x2000
	)
	if len(raw) != socketSize {
		return anySocket{}, fmt.Errorf("a socket's description has %d bytes", len(raw))
	}
	// The handle is a permutation or a salted hash of a kernel address: the same for every reader during one boot.
	socket := anySocket{
		Socket:       proc.Socket{End: proc.End(order.Uint64(raw[handleAt:]))},
		disconnected: order.Uint16(raw[stateAt:])&isDisconnected != 0,
	}
	if socket.End == 0 {
		return anySocket{}, errors.New("the kernel hides the handles of sockets")
	}
	var err error
	switch order.Uint32(raw[kindAt:]) {
	case kindIP:
		socket.datagram = ipAddress(raw, localAt, localPortAt).Port() != 0
		socket.datagramPeer = ipAddress(raw, remoteAt, remotePortAt)
	case kindTCP:
		err = socket.parseTCP(raw)
	case kindUnix:
		socket.parseUnix(raw)
	}
	return socket, err
}

// The places and flags of in_sockinfo, which TCP and UDP sockets share.
const (
	remotePortAt = 264
	localPortAt  = 268
	versionsAt   = 288
	remoteAt     = 296
	localAt      = 312

	speaksIPv4 = 1
	speaksIPv6 = 2
)

func (s *anySocket) parseTCP(raw []byte) error {
	const (
		stateAt = 344

		listening   = 1
		established = 4
		closeWait   = 5
		finWait1    = 6
		finWait2    = 9
	)
	state := order.Uint32(raw[stateAt:])
	// A client that has shut down its sending side still waits for the answer.
	if !slices.Contains([]uint32{listening, established, closeWait, finWait1, finWait2}, state) {
		return nil
	}
	if raw[versionsAt]&(speaksIPv4|speaksIPv6) == 0 {
		return errors.New("a TCP socket has no IP version")
	}
	s.active = true
	s.Listening = state == listening
	s.PeerStopped = state == closeWait
	s.ipv4 = raw[versionsAt]&speaksIPv4 != 0
	s.Local = ipAddress(raw, localAt, localPortAt)
	if !s.Listening {
		s.Remote = ipAddress(raw, remoteAt, remotePortAt)
	}
	return nil
}

// ipAddress goes by the version flags, not the family: an IPv6 socket keeps an IPv4 address in the last four bytes.
func ipAddress(raw []byte, ipAt, portAt int) netip.AddrPort {
	ip := netip.AddrFrom4([4]byte(raw[ipAt+12:]))
	if raw[versionsAt]&speaksIPv6 != 0 {
		ip = netip.AddrFrom16([16]byte(raw[ipAt:])).Unmap()
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(raw[portAt:]))
}

func (s *anySocket) parseUnix(raw []byte) {
	const (
		typeAt    = 176
		optionsAt = 188
		stateAt   = 192
		peerAt    = 264

		addressAt     = 280
		peerAddressAt = 535

		stream             = 1
		acceptsConnections = 0x2
		isConnected        = 0x2
	)
	if order.Uint32(raw[typeAt:]) != stream {
		return
	}
	s.Unix = true
	s.Listening = order.Uint16(raw[optionsAt:])&acceptsConnections != 0
	s.active = s.Listening || order.Uint16(raw[stateAt:])&isConnected != 0
	s.Peer = proc.End(order.Uint64(raw[peerAt:]))
	s.Name = unixAddress(raw[addressAt:])
	s.PeerName = unixAddress(raw[peerAddressAt:])
}

// unixAddress reads a sockaddr_un: its length, its family, and a path that need not end in a NUL.
func unixAddress(raw []byte) string {
	const pathAt = 2
	return cString(raw[pathAt:max(pathAt, raw[0])])
}

// stream describes the socket as a standard stream. When the last holder of a Unix socket closes it, the kernel
// unlinks the two and marks the survivor disconnected.
func (s *anySocket) stream() proc.Stream {
	return proc.Stream{Kind: proc.Channel, Lost: s.disconnected && s.Peer == 0, Far: s.Peer, End: s.End}
}

// covers reports whether this listener would answer a connection to the address.
func (s *anySocket) covers(address netip.AddrPort) bool {
	ip := s.Local.Addr()
	switch {
	case s.Local.Port() != address.Port():
		return false
	case !ip.IsUnspecified():
		return ip == address.Addr()
	case address.Addr().Is4():
		return s.ipv4
	default:
		return ip.Is6()
	}
}
