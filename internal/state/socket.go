package state

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

const (
	socketName = "daemon.sock"
	// maxSocketPath is the shorter of the two systems' limits.
	maxSocketPath = 103
	answerTimeout = 5 * time.Second
	retryPause    = 20 * time.Millisecond
	maxAnswerSize = 64 << 20
)

// ErrNoDaemon means that no daemon listens on a socket.
var ErrNoDaemon = errors.New("no daemon is running")

// Socket is a Unix socket on which a daemon answers HTTP requests.
type Socket struct {
	// Dir is the folder that holds it.
	Dir string
	// System marks the socket of the system's daemon. Every user may connect to it, and a client trusts it only if root
	// is listening. Any other socket is for its owner alone.
	System bool
}

// Listener is a daemon's end of a Socket.
type Listener struct {
	*net.UnixListener
	path string
}

// Close removes the socket too.
func (l Listener) Close() error {
	// A failure does no harm: a socket that stays behind refuses connections, which also means that no daemon runs.
	_ = os.Remove(l.path)
	return l.UnixListener.Close()
}

// Listen replaces whatever an earlier daemon left in the socket's place. The caller must hold the folder's lock.
func (s Socket) Listen() (Listener, error) {
	listener := Listener{path: filepath.Join(s.Dir, socketName)}
	err := os.Remove(listener.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Listener{}, err
	}
	err = withSocketPath(s.Dir, func(path string) (err error) {
		listener.UnixListener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
		return err
	})
	if err != nil {
		return Listener{}, err
	}
	listener.SetUnlinkOnClose(false)
	mode := fs.FileMode(0o600)
	if s.System {
		mode = 0o666
	}
	if err := os.Chmod(listener.path, mode); err != nil {
		return Listener{}, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// withSocketPath calls use with a path to the socket in dir. If the real path is too long for a socket address, on
// Linux it passes a short one that goes through an open descriptor.
func withSocketPath(dir string, use func(path string) error) error {
	path := filepath.Join(dir, socketName)
	if len(path) <= maxSocketPath {
		return use(path)
	}
	if runtime.GOOS != "linux" {
		return fmt.Errorf("%s is longer than the %d bytes that a socket's path may have", path, maxSocketPath)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	err = use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), socketName))
	return errors.Join(err, folder.Close())
}

// dialByName is for macOS, which cannot connect through a descriptor. It refuses a link in the socket's place, with
// which the folder's owner could make root connect to any service. It cannot notice a link that is swapped in after the
// check.
func dialByName(ctx context.Context, dir string) (daemon net.Conn, err error) {
	err = withSocketPath(dir, func(path string) (err error) {
		info, err := os.Lstat(path)
		if err == nil && info.Mode().Type() != fs.ModeSocket {
			return fs.ErrNotExist
		}
		daemon, err = (&net.Dialer{}).DialContext(ctx, "unix", path)
		return err
	})
	return daemon, err
}

// PeerUID returns the user at the other end of a Unix connection, as the kernel noted it when that end was opened.
func PeerUID(connection *net.UnixConn) (uid uint32, err error) {
	raw, err := connection.SyscallConn()
	if err != nil {
		return 0, err
	}
	controlErr := raw.Control(func(fd uintptr) { uid, err = peerUID(int(fd)) })
	return uid, errors.Join(controlErr, err)
}

// Query asks the daemon that uses a state folder for its status.
func Query(ctx context.Context, dir string) (*report.Status, error) {
	return Socket{Dir: dir}.Status(ctx)
}

// Status asks the daemon for as much of its status as the caller may see.
func (s Socket) Status(ctx context.Context) (*report.Status, error) {
	answer, err := s.Do(ctx, http.MethodGet, "/status", nil)
	if err != nil {
		return nil, err
	}
	var status report.Status
	if json.Unmarshal(answer, &status) != nil || status.Schema != report.Schema || status.Daemon == nil {
		return nil, fmt.Errorf("ask the daemon of %s: its answer is not a status of schema %d", s.Dir, report.Schema)
	}
	return &status, nil
}

// Do returns the body of the daemon's answer to a request, or ErrNoDaemon. The target is a route with its query.
// A busy daemon drops connections and Do then asks again, so a request must be safe to repeat.
func (s Socket) Do(ctx context.Context, method, target string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		answer, err := s.exchange(ctx, method, target, body)
		refused := errors.Is(err, syscall.ECONNREFUSED)
		switch {
		case err == nil:
			return answer, nil
		case errors.Is(err, fs.ErrNotExist), refused && refusalIsFinal(attempt):
			return nil, ErrNoDaemon
		case ctx.Err() != nil:
			return nil, fmt.Errorf("ask the daemon of %s: it does not answer", s.Dir)
		case !refused && !meansBusy(err):
			return nil, fmt.Errorf("ask the daemon of %s: %w", s.Dir, err)
		}
		time.Sleep(retryPause)
	}
}

// refusalIsFinal reports whether a refused connection means that no daemon listens. macOS also refuses while the
// listener's queue is full, so there it takes several attempts.
func refusalIsFinal(attempt int) bool { return runtime.GOOS != "darwin" || attempt >= 15 }

// meansBusy reports whether the daemon's queue was full, or it dropped the connection to make room.
func meansBusy(err error) bool {
	causes := []error{syscall.EAGAIN, syscall.ECONNRESET, syscall.EPIPE, syscall.ENOTCONN, io.ErrUnexpectedEOF}
	return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
}

func (s Socket) exchange(ctx context.Context, method, target string, content []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://reaperd"+target, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	daemon, err := dial(ctx, s.Dir)
	if err != nil {
		return nil, err
	}
	defer daemon.Close()
	context.AfterFunc(ctx, func() { _ = daemon.Close() })
	if s.System {
		if err := checkRootListens(daemon.(*net.UnixConn)); err != nil {
			return nil, err
		}
	}
	if err := request.Write(daemon); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(daemon), request)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*net.OpError)) {
		return nil, err
	}
	if err != nil {
		// The parser's error would quote the whole line that it could not read.
		return nil, errors.New("its answer is not HTTP; if reaperd was upgraded, restart the daemon")
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerSize))
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answers %d %.200q", response.StatusCode, strings.TrimSpace(string(body)))
	}
	return body, err
}

func checkRootListens(daemon *net.UnixConn) error {
	uid, err := PeerUID(daemon)
	if err == nil && uid != 0 {
		return fmt.Errorf("uid %d listens there, and only root's daemon is believed", uid)
	}
	return err
}
