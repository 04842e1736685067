package inspector

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

const defaultPort = 9229

func defaultHost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

var errOffLoopback = errors.New("its --inspect-port would open the inspector to the network")

// addressFrom works out where SIGUSR1 would open the inspector, from NODE_OPTIONS and from the options before the script.
// Port zero means that the kernel chooses. It is an error if the inspector could not be opened safely, and closed again.
func addressFrom(nodeOptions string, arguments []string) (netip.AddrPort, error) {
	unquoted := strings.NewReplacer(`"`, "", `\`, "").Replace(nodeOptions)
	words := append(strings.Fields(unquoted), arguments...)
	address := netip.AddrPortFrom(defaultHost(), defaultPort)
	for i, word := range words {
		name, value, hasValue := strings.Cut(word, "=")
		if !hasValue && i+1 < len(words) {
			value = words[i+1]
		}
		var err error
		name = strings.ReplaceAll(name, "_", "-")
		switch name {
		case "--inspect-port", "--debug-port":
			address, err = withHostPort(address, value)
		case "--inspect", "--inspect-brk", "--inspect-wait":
			err = errors.New("it was started for a debugger")
		case "--disable-sigusr1", "--permission", "--experimental-permission":
			err = fmt.Errorf("it was started with %s, which turns the inspector off", name)
		case "--inspect-publish-uid":
			if !strings.Contains(value, "http") {
				err = errors.New("its --inspect-publish-uid hides the inspector, so that reaperd could not close it again")
			}
		case "--env-file", "--env-file-if-exists", "--experimental-config-file", "--experimental-default-config-file":
			err = fmt.Errorf("the file of its %s can set where the inspector opens, and reaperd does not read it", name)
		}
		if err != nil {
			return netip.AddrPort{}, err
		}
	}
	return address, nil
}

// withHostPort applies Node's [host:]port, in which the port can be left out too.
func withHostPort(address netip.AddrPort, value string) (netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(value)
	switch {
	case err == nil:
	case strings.Trim(value, "0123456789") == "":
		portText = value
	default:
		host = strings.Trim(value, "[]")
		portText = strconv.Itoa(defaultPort)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return address, errors.New("its --inspect-port names no port")
	}
	if host == "" || host == "localhost" {
		return netip.AddrPortFrom(address.Addr(), uint16(port)), nil
	}
	ip, err := netip.ParseAddr(host)
	if err != nil || !ip.IsLoopback() {
		return address, errOffLoopback
	}
	return netip.AddrPortFrom(ip, uint16(port)), nil
}
