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
		bytes := table[socket.End].bytes
		if bytes != 0 {
			traffic[socket.End] = bytes
		}
	}
	return traffic, nil
}

func (s *System) trafficTable() (map[proc.End]tcpEntry, error) {
	kept := &s.scan.Load().traffic
	cached := kept.Load()
	if cached != nil {
		return *cached, nil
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

// parseTraffic reads the TCP table. The table is a series of records between a header and a trailer. Each record starts
// with its length and kind, and is padded to eight bytes. The header and the trailer start with a length too.
//
// The bytes sent are computed from the sequence numbers, because macOS 12 to 14 add every keep-alive packet to their
// own count.
func parseTraffic(raw []byte) (map[proc.End]tcpEntry, error) {
	const (
		// struct xinpgen
		edgeSize = 24
		headSize = 8
		kindAt   = 4

		// struct xsocket_n
		socketKind = 0x1
		handleAt   = 8
		ownerAt    = 64

		// struct xsockstat_n
		statisticsKind = 0x8
		statisticsSize = 136

		// struct data_stats, one for each class of traffic
		classSize  = 32
		receivedAt = 8

		// struct xtcpcb_n: snd_max and iss
		tcpKind   = 0x20
		highestAt = 52
		initialAt = 72
	)
	garbled := errors.New("it has a layout that is not known")
	if len(raw) < edgeSize || intAt(raw, 0) != edgeSize {
		return nil, garbled
	}
	table := map[proc.End]tcpEntry{}
	var socket proc.End
	for raw = raw[edgeSize:]; len(raw) > edgeSize; {
		length := intAt(raw, 0)
		kind := intAt(raw, kindAt)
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
