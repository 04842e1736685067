package macos

import (
	"errors"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// Traffic leaves out a connection that the TCP table does not show. Newer versions of macOS are reported to show a
// caller only its own, which is why nothing else relies on that table.
func (s *System) Traffic(pid int) (map[proc.End]uint64, error) {
	sockets, err := s.Sockets(pid)
	if err != nil {
		return nil, err
	}
	traffic := map[proc.End]uint64{}
	for _, socket := range sockets {
		if socket.Unix || socket.Listening {
			continue
		}
		table, err := s.trafficTable()
		if err != nil {
			return nil, readError("the TCP table", err)
		}
		// Zero may as well mean that this kernel does not count.
		if bytes := table[socket.End].bytes; bytes != 0 {
			traffic[socket.End] = bytes
		}
	}
	return traffic, nil
}

func (s *System) trafficTable() (map[proc.End]tcpEntry, error) {
	kept := &s.scan.Load().traffic
	if table := kept.Load(); table != nil {
		return *table, nil
	}
	table, err := s.kernel.tcpTable()
	if err == nil {
		kept.Store(&table)
	}
	return table, err
}

// tcpEntry is what the TCP table says of one socket.
type tcpEntry struct {
	owner uint32 // the user who made it
	bytes uint64 // of data, sent and received
}

func (k kernel) tcpTable() (map[proc.End]tcpEntry, error) {
	raw, err := k.SysctlByName("net.inet.tcp.pcblist_n")
	if err != nil {
		return nil, err
	}
	return parseTraffic(raw)
}

// parseTraffic reads the TCP table. That is a row of records, each led by its length and kind and padded to eight
// bytes, between a header and a trailer that start with a length too.
//
// What was sent is taken from the sequence numbers, since macOS 12 to 14 add every keep-alive packet to the bytes sent.
func parseTraffic(raw []byte) (map[proc.End]tcpEntry, error) {
	const (
		edgeSize, headSize, kindAt     = 24, 8, 4     // struct xinpgen
		socketKind, handleAt, ownerAt  = 0x1, 8, 64   // struct xsocket_n
		statisticsKind, statisticsSize = 0x8, 136     // struct xsockstat_n
		classSize, receivedAt          = 32, 8        // struct data_stats, one for each class of traffic
		tcpKind, highestAt, initialAt  = 0x20, 52, 72 // struct xtcpcb_n: snd_max and iss
	)
	garbled := errors.New("it has a layout that is not known")
	if len(raw) < edgeSize || intAt(raw, 0) != edgeSize {
		return nil, garbled
	}
	table := map[proc.End]tcpEntry{}
	var socket proc.End
	for raw = raw[edgeSize:]; len(raw) > edgeSize; {
		length, kind := intAt(raw, 0), intAt(raw, kindAt)
		padded := (length + 7) &^ 7
		if length < 2*headSize || padded > len(raw) || kind == statisticsKind && length != statisticsSize {
			return nil, garbled
		}
		if kind == socketKind {
			if length < ownerAt+4 {
				return nil, garbled
			}
			socket = proc.End(order.Uint64(raw[handleAt:]))
			table[socket] = tcpEntry{owner: order.Uint32(raw[ownerAt:])}
		}
		for at := headSize; kind == statisticsKind && at < length; at += classSize {
			entry := table[socket]
			entry.bytes += order.Uint64(raw[at+receivedAt:])
			table[socket] = entry
		}
		if kind == tcpKind {
			if length < initialAt+4 {
				return nil, garbled
			}
			entry := table[socket]
			entry.bytes += uint64(order.Uint32(raw[highestAt:]) - order.Uint32(raw[initialAt:]))
			table[socket] = entry
		}
		raw = raw[padded:]
	}
	return table, nil
}
