package linux

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net/netip"
	"strconv"
	"strings"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

// The kernel's TCP states, which Unix sockets borrow.
const (
	tcpEstablished = 1
	tcpFinWait1    = 4
	tcpFinWait2    = 5
	tcpClose       = 7
	tcpCloseWait   = 8
	tcpListen      = 10
)

// parseNetTCP reads /proc/PID/net/tcp or tcp6, and keeps the states in the mask. It insists on the header and on every
// row, because a table that reads as empty would prove every engine dead.
func parseNetTCP(data []byte, states uint32) ([]proc.Socket, error) {
	header, rows, _ := bytes.Cut(data, []byte{'\n'})
	if !bytes.Contains(header, []byte("local_address")) {
		return nil, errors.New("TCP table: no header")
	}
	var sockets []proc.Socket
	for row := range bytes.Lines(rows) {
		fields := strings.Fields(string(row))
		if len(fields) < 10 {
			return nil, errors.New("TCP table: short row")
		}
		local, localErr := parseHexAddress(fields[1])
		remote, remoteErr := parseHexAddress(fields[2])
		state, stateErr := strconv.ParseUint(fields[3], 16, 5)
		inode, inodeErr := strconv.ParseUint(fields[9], 10, 62)
		if errors.Join(localErr, remoteErr, stateErr, inodeErr) != nil {
			return nil, errors.New("TCP table: malformed row")
		}
		if states&(1<<state) != 0 {
			sockets = append(sockets, proc.Socket{
				End: inodeEnd(inode, socketEnd), Local: local, Remote: remote,
				Listening: state == tcpListen, PeerStopped: state == tcpCloseWait,
			})
		}
	}
	return sockets, nil
}

// parseHexAddress reads "0100007F:1F90". The kernel prints the address as 32-bit words in the host's byte order.
func parseHexAddress(text string) (netip.AddrPort, error) {
	addressText, portText, _ := strings.Cut(text, ":")
	raw, addressErr := hex.DecodeString(addressText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	if addressErr != nil || portErr != nil || (len(raw) != 4 && len(raw) != 16) {
		return netip.AddrPort{}, errors.New("not an address")
	}
	for word := raw; len(word) > 0; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), uint16(port)), nil
}

// parseNetUnix reads /proc/PID/net/unix, which does not name a socket's peer. It skips malformed rows, because any user
// can make one by putting a line break in a socket's path.
func parseNetUnix(data []byte) ([]proc.Socket, error) {
	const (
		listeningFlags = "00010000"
		datagramType   = "0002"
		connectedState = "03"
	)
	header, rows, _ := bytes.Cut(data, []byte{'\n'})
	if !bytes.Contains(header, []byte("Inode")) {
		return nil, errors.New("unix socket table: no header")
	}
	var sockets []proc.Socket
	for row := range bytes.Lines(rows) {
		fields := strings.Fields(string(row))
		if len(fields) < 7 || fields[4] == datagramType {
			continue
		}
		inode, err := strconv.ParseUint(fields[6], 10, 62)
		listening := fields[3] == listeningFlags
		if err == nil && (listening || fields[5] == connectedState) {
			sockets = append(sockets, proc.Socket{
				End: inodeEnd(inode, socketEnd), Unix: true, Listening: listening, Name: strings.Join(fields[7:], " "),
			})
		}
	}
	return sockets, nil
}
