package linux

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Traffic returns the bytes sent and received on each TCP connection of the process. It counts acknowledged bytes,
// because a count of segments would include keep-alive probes and retransmissions.
func (s *System) Traffic(pid int) (map[proc.End]uint64, error) {
	sockets, err := s.Sockets(pid)
	if err != nil {
		return nil, err
	}
	traffic := map[proc.End]uint64{}
	missed := map[proc.End]bool{}
	for _, socket := range sockets {
		if socket.Unix || socket.Listening {
			continue
		}
		if count, found := lookUpTraffic(socket); found {
			traffic[socket.End] = count
		} else {
			missed[socket.End] = true
		}
	}
	if len(missed) == 0 {
		return traffic, nil
	}
	// sock_diag sees only our own network namespace, so the remaining sockets are borrowed from the process and asked
	// directly.
	descriptors, err := s.descriptors(pid)
	for _, d := range descriptors {
		inode, isSocket := parseInodeLink(d.target, "socket")
		end := inodeEnd(inode, socketEnd)
		if isSocket && missed[end] {
			if count, found := d.borrowTraffic(inode); found {
				traffic[end] = count
			}
		}
	}
	return traffic, err
}

func (d descriptor) borrowTraffic(inode uint64) (uint64, bool) {
	fd, err := d.borrow(inode)
	if err != nil {
		return 0, false
	}
	defer closeFD(fd)
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0, false
	}
	return info.Bytes_acked + info.Bytes_received, true
}

// lookUpTraffic asks sock_diag for the one connection, which spares the kernel a walk over all of them.
func lookUpTraffic(socket proc.Socket) (count uint64, found bool) {
	const (
		messageSize   = 72  // struct inet_diag_msg
		infoAttribute = 2   // INET_DIAG_INFO
		ackedAt       = 120 // in struct tcp_info
		receivedAt    = 128
	)
	// The answer is one message with no "done" after it, so an error has to end the reading.
	answered := errors.New("answered")
	readAnswer := func(body []byte) error {
		same, err := parseInetDiag(body)
		if err != nil || same.End != socket.End {
			return answered
		}
		for rest := body[messageSize:]; len(rest) >= 4; {
			size := int(hostOrder.Uint16(rest))
			if size < 4 || size > len(rest) {
				break
			}
			info := rest[4:size]
			if hostOrder.Uint16(rest[2:]) == infoAttribute && len(info) >= receivedAt+8 {
				count = hostOrder.Uint64(info[ackedAt:]) + hostOrder.Uint64(info[receivedAt:])
				found = true
			}
			rest = rest[min(align4(size), len(rest)):]
		}
		return answered
	}
	_ = dumpSockets(readAnswer, tcpInfoRequest(socket.Local, socket.Remote, infoAttribute))
	return count, found
}

// tcpInfoRequest fills in a struct inet_diag_req_v2.
func tcpInfoRequest(local, remote netip.AddrPort, attribute int) []byte {
	family := byte(linuxInet6)
	if local.Addr().Is4() {
		family = linuxInet // which also finds an IPv6 socket with a mapped address
	}
	request := inetDiagRequest(family, 1<<tcpEstablished)
	hostOrder.PutUint16(request[6:], unix.NLM_F_REQUEST)
	body := request[netlinkHeaderSize:]
	body[2] = 1 << (attribute - 1)
	binary.BigEndian.PutUint16(body[8:], local.Port())
	binary.BigEndian.PutUint16(body[10:], remote.Port())
	copy(body[12:], local.Addr().AsSlice())
	copy(body[28:], remote.Addr().AsSlice())
	hostOrder.PutUint64(body[48:], ^uint64(0)) // INET_DIAG_NOCOOKIE
	return request
}

func (s *System) HoldsFile(pid int, suffix string) (bool, error) {
	descriptors, err := s.descriptors(pid)
	if err != nil {
		return false, err
	}
	whole := make([]byte, unix.PathMax)
	for _, d := range descriptors {
		if !strings.HasPrefix(d.target, "/") {
			continue
		}
		size, err := unix.Readlinkat(s.root, d.path(), whole)
		if errors.Is(err, unix.ENOENT) {
			continue // just closed
		} else if err != nil {
			return false, describe(d.path(), err)
		}
		if strings.HasSuffix(strings.TrimSuffix(string(whole[:size]), " (deleted)"), suffix) {
			return true, nil
		}
	}
	return false, nil
}
