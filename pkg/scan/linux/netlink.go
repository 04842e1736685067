package linux

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// The wire format of Linux's sock_diag, from netlink(7) and sock_diag(7).
const (
	netlinkHeaderSize  = 16
	netlinkError       = 2
	netlinkDone        = 3
	netlinkDumpRequest = 0x301
	netlinkInterrupted = 0x10
	sockDiagByFamily   = 20

	linuxUnix     = 1
	linuxInet     = 2
	linuxInet6    = 10
	linuxTCP      = 6
	linuxDatagram = 2
)

var hostOrder = binary.NativeEndian

func netlinkRequest(body []byte) []byte {
	request := make([]byte, netlinkHeaderSize, netlinkHeaderSize+len(body))
	hostOrder.PutUint32(request, uint32(cap(request)))
	hostOrder.PutUint16(request[4:], sockDiagByFamily)
	hostOrder.PutUint16(request[6:], netlinkDumpRequest)
	return append(request, body...)
}

func inetDiagRequest(family byte, states uint32) []byte {
	body := make([]byte, 56)
	body[0] = family
	body[1] = linuxTCP
	hostOrder.PutUint32(body[4:], states)
	return netlinkRequest(body)
}

func unixDiagRequest() []byte {
	const showNameAndPeer = 0x1 | 0x4
	body := make([]byte, 24)
	body[0] = linuxUnix
	hostOrder.PutUint32(body[4:], 1<<tcpEstablished|1<<tcpListen)
	hostOrder.PutUint32(body[12:], showNameAndPeer)
	return netlinkRequest(body)
}

func align4(size int) int { return (size + 3) &^ 3 }

// parseNetlink hands the body of each message in one datagram to use, and reports whether the dump is complete.
func parseNetlink(data []byte, use func(body []byte) error) (done bool, err error) {
	for len(data) > 0 {
		if len(data) < netlinkHeaderSize {
			return false, errors.New("netlink: short header")
		}
		size := hostOrder.Uint32(data)
		if size < netlinkHeaderSize || uint64(size) > uint64(len(data)) {
			return false, errors.New("netlink: wrong length")
		}
		kind := hostOrder.Uint16(data[4:])
		flags := hostOrder.Uint16(data[6:])
		body := data[netlinkHeaderSize:size]
		switch {
		case flags&netlinkInterrupted != 0:
			return false, errors.New("netlink: the table changed during the dump")
		case kind == sockDiagByFamily:
			if err := use(body); err != nil {
				return false, err
			}
		case (kind == netlinkDone || kind == netlinkError) && len(body) >= 4:
			// A kernel without the protocol's module ends the dump with an error code in its "done" message.
			code := int32(hostOrder.Uint32(body))
			if code != 0 || kind == netlinkError {
				return false, fmt.Errorf("netlink: %w", syscall.Errno(-code))
			}
			return true, nil
		default:
			return false, fmt.Errorf("netlink: unexpected message %d", kind)
		}
		data = data[min(align4(int(size)), len(data)):]
	}
	return false, nil
}

// parseInetDiag reads a struct inet_diag_msg.
func parseInetDiag(body []byte) (proc.Socket, error) {
	if len(body) < 72 || (body[0] != linuxInet && body[0] != linuxInet6) {
		return proc.Socket{}, errors.New("netlink: malformed TCP socket")
	}
	endpoint := func(portAt, addressAt int) netip.AddrPort {
		address := netip.AddrFrom16([16]byte(body[addressAt:])).Unmap()
		if body[0] == linuxInet {
			address = netip.AddrFrom4([4]byte(body[addressAt:]))
		}
		return netip.AddrPortFrom(address, binary.BigEndian.Uint16(body[portAt:]))
	}
	return proc.Socket{
		End:         inodeEnd(uint64(hostOrder.Uint32(body[68:])), socketEnd),
		Listening:   body[1] == tcpListen,
		PeerStopped: body[1] == tcpCloseWait,
		Local:       endpoint(4, 8),
		Remote:      endpoint(6, 24),
	}, nil
}

// unixDiag is a struct unix_diag_msg with its attributes.
type unixDiag struct {
	socket   proc.Socket
	datagram bool
	// peerLost tells a closed peer from one that is not accepted yet. Neither has an inode.
	peerLost bool
}

func parseUnixDiag(body []byte) (unixDiag, error) {
	const (
		nameAttribute     = 0
		peerAttribute     = 2
		shutdownAttribute = 6
		bothWays          = 3
	)
	malformed := errors.New("netlink: malformed Unix socket")
	if len(body) < 16 || body[0] != linuxUnix {
		return unixDiag{}, malformed
	}
	socket := proc.Socket{End: inodeEnd(uint64(hostOrder.Uint32(body[4:])), socketEnd), Unix: true, Listening: body[2] == tcpListen}
	shutDown := false
	for rest := body[16:]; len(rest) > 0; {
		if len(rest) < 4 {
			return unixDiag{}, malformed
		}
		size := int(hostOrder.Uint16(rest))
		if size < 4 || size > len(rest) {
			return unixDiag{}, malformed
		}
		kind := hostOrder.Uint16(rest[2:])
		value := rest[4:size]
		switch {
		case kind == nameAttribute:
			socket.Name = string(bytes.TrimSuffix(value, []byte{0})) // a path comes with its NUL
		case kind == peerAttribute && len(value) == 4:
			socket.Peer = inodeEnd(uint64(hostOrder.Uint32(value)), socketEnd)
		case kind == shutdownAttribute && len(value) == 1:
			shutDown = value[0] == bothWays
		}
		rest = rest[min(align4(size), len(rest)):]
	}
	return unixDiag{
		socket:   socket,
		datagram: body[1] == linuxDatagram,
		peerLost: shutDown && socket.Peer == 0 && !socket.Listening,
	}, nil
}
