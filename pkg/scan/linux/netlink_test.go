package linux

import (
	"errors"
	"net/netip"
	"slices"
	"syscall"
	"testing"
)

func netlinkMessage(kind, flags uint16, body []byte) []byte {
	message := netlinkRequest(body)
	hostOrder.PutUint16(message[4:], kind)
	hostOrder.PutUint16(message[6:], flags)
	return append(message, make([]byte, align4(len(message))-len(message))...)
}

func netlinkEnd(kind uint16, code int32) []byte {
	return netlinkMessage(kind, 0, hostOrder.AppendUint32(nil, uint32(code)))
}

func inetDiagBody(family byte, address netip.Addr) []byte {
	body := make([]byte, 72)
	body[0], body[1], body[4], body[5] = family, tcpListen, 0xa0, 0x28
	copy(body[8:], address.AsSlice())
	hostOrder.PutUint32(body[68:], 501)
	return body
}

func unixDiagBody(kind byte, peer uint32, shutdown byte) []byte {
	body := append(hostOrder.AppendUint32([]byte{linuxUnix, kind, tcpEstablished, 0}, 601), make([]byte, 8)...)
	for kind, value := range map[uint16][]byte{0: []byte("/run/a"), 2: hostOrder.AppendUint32(nil, peer), 6: {shutdown}} {
		body = append(hostOrder.AppendUint16(hostOrder.AppendUint16(body, uint16(4+len(value))), kind), value...)
		body = append(body, make([]byte, align4(len(value))-len(value))...)
	}
	return body
}

func TestDiagRequests(t *testing.T) {
	tcp, local := inetDiagRequest(linuxInet6, 1<<tcpListen), unixDiagRequest()
	if len(tcp) != 72 || hostOrder.Uint32(tcp) != 72 || tcp[16] != 10 || tcp[17] != 6 || hostOrder.Uint32(tcp[20:]) != 1024 {
		t.Errorf("TCP: % x", tcp)
	}
	if len(local) != 40 || hostOrder.Uint16(local[4:]) != 20 || local[16] != 1 {
		t.Errorf("Unix: % x", local)
	}
}

func TestNetlinkDumpIsCompleteOnlyWhenTheKernelSaysSo(t *testing.T) {
	row := netlinkMessage(sockDiagByFamily, 0, inetDiagBody(linuxInet, netip.IPv4Unspecified()))
	for name, c := range map[string]struct {
		data         []byte
		rows         int
		done, failed bool
	}{
		"more to come":   {data: slices.Concat(row, row), rows: 2},
		"complete":       {data: slices.Concat(row, netlinkEnd(netlinkDone, 0)), rows: 1, done: true},
		"no module":      {data: netlinkEnd(netlinkDone, -int32(syscall.ENOENT)), failed: true},
		"refused":        {data: netlinkEnd(netlinkError, -int32(syscall.EPERM)), failed: true},
		"bare ack":       {data: netlinkEnd(netlinkError, 0), failed: true},
		"cut off":        {data: row[:50], failed: true},
		"table changed":  {data: netlinkMessage(netlinkDone, netlinkInterrupted, make([]byte, 4)), failed: true},
		"length of zero": {data: make([]byte, 32), failed: true},
	} {
		rows := 0
		done, err := parseNetlink(c.data, func([]byte) error { rows++; return nil })
		if rows != c.rows || done != c.done || (err != nil) != c.failed {
			t.Errorf("%s: %d rows, done %t, %v", name, rows, done, err)
		}
	}
	refusal := errors.New("refused")
	if _, err := parseNetlink(row, func([]byte) error { return refusal }); !errors.Is(err, refusal) {
		t.Errorf("a bad row was dropped: %v", err)
	}
}

func TestParseInetDiag(t *testing.T) {
	for _, c := range []struct {
		family      byte
		given, want string
	}{
		{linuxInet, "127.0.0.1", "127.0.0.1:41000"},
		{linuxInet6, "::", "[::]:41000"},
		{linuxInet6, "::ffff:127.0.0.1", "127.0.0.1:41000"},
	} {
		got, err := parseInetDiag(inetDiagBody(c.family, netip.MustParseAddr(c.given)))
		if err != nil || got.Local.String() != c.want || !got.Listening || got.End != inodeEnd(501, socketEnd) {
			t.Errorf("%s: got %+v, %v", c.given, got, err)
		}
	}
}

func TestParseUnixDiagTellsALostPeerFromAnUnacceptedOne(t *testing.T) {
	const stream = 1
	for name, c := range map[string]struct {
		body []byte
		lost bool
	}{
		"connected":                  {unixDiagBody(stream, 602, 0), false},
		"shut down, with a peer":     {unixDiagBody(stream, 602, 3), false},
		"waiting to be accepted":     {unixDiagBody(stream, 0, 0), false},
		"shut down, with none":       {unixDiagBody(stream, 0, 3), true},
		"a datagram socket, in turn": {unixDiagBody(linuxDatagram, 602, 0), false},
	} {
		got, err := parseUnixDiag(c.body)
		if err != nil || got.peerLost != c.lost || got.socket.Name != "/run/a" || got.datagram != (c.body[1] == linuxDatagram) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func FuzzNetlink(f *testing.F) {
	f.Add(netlinkMessage(sockDiagByFamily, 0, inetDiagBody(linuxInet, netip.IPv4Unspecified())))
	f.Add(slices.Concat(netlinkMessage(sockDiagByFamily, 0, unixDiagBody(1, 0, 3)), netlinkEnd(netlinkDone, 0)))
	f.Fuzz(func(t *testing.T, data []byte) {
		done, err := parseNetlink(data, func(body []byte) error {
			if socket, err := parseInetDiag(body); err == nil && !socket.Local.IsValid() {
				t.Errorf("a socket without an address: %+v", socket)
			}
			if found, _ := parseUnixDiag(body); found.peerLost && found.socket.Peer != 0 {
				t.Errorf("a lost peer that is there: %+v", found)
			}
			return nil
		})
		if done && err != nil {
			t.Errorf("both complete and failed: %v", err)
		}
	})
}
