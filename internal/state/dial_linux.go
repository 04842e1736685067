package state

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// dial connects to the socket in dir. It follows no link in the socket's place, with which the folder's owner could
// make root connect to any service. Connecting through an O_PATH descriptor fails for a link, and keeps the address
// short however long dir is.
func dial(ctx context.Context, dir string) (net.Conn, error) {
	pinned, err := os.OpenFile(filepath.Join(dir, socketName), unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer pinned.Close()
	return (&net.Dialer{}).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d", pinned.Fd()))
}

func peerUID(fd int) (uint32, error) {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, err
	}
	return peer.Uid, nil
}
