package state

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
)

func serve(socket Socket, handler http.HandlerFunc) (stop func(), err error) {
	listener, err := socket.Listen()
	if err != nil {
		return nil, err
	}
	go func() { _ = http.Serve(listener, handler) }() // until stop
	return func() { _ = listener.Close() }, nil
}

func answerStatus(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, `{"schema": 1, "daemon": {"pid": 7}}`)
}

func TestADroppedConnectionIsTriedAgain(t *testing.T) {
	t.Chdir(t.TempDir()) // for a path that is short on any system
	var requests atomic.Int32
	stop, err := serve(Socket{Dir: "."}, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) < 3 {
			panic(http.ErrAbortHandler)
		}
		answerStatus(w, r)
	})
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	if status, err := Query(t.Context(), "."); err != nil || status.Daemon.PID != 7 {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestQueryReachesAFolderOfAnyLength(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	stop, err := serve(Socket{Dir: dir}, answerStatus)
	if runtime.GOOS != "linux" {
		if err == nil || !strings.Contains(err.Error(), "longer than") {
			t.Errorf("got %v", err)
		}
		return
	}
	if err != nil {
		t.Fatal(err)
	}
	if status, err := Query(t.Context(), dir); err != nil || status.Daemon.PID != 7 {
		t.Errorf("got %+v, %v", status, err)
	}
	stop()
	if _, err := Query(t.Context(), dir); !errors.Is(err, ErrNoDaemon) {
		t.Errorf("once stopped: got %v", err)
	}
}

func TestNoLinkToASocketIsDialled(t *testing.T) {
	t.Chdir(t.TempDir()) // for paths that are short on any system
	if err := errors.Join(os.Mkdir("own", 0o700), os.Mkdir("link", 0o700), os.Symlink("../own/"+socketName, "link/"+socketName)); err != nil {
		t.Fatal(err)
	}
	stop, err := serve(Socket{Dir: "own"}, answerStatus)
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	for name, connect := range map[string]func(context.Context, string) (net.Conn, error){"this system's": dial, "by name": dialByName} {
		for dir, want := range map[string]bool{"own": true, "link": false} {
			daemon, err := connect(t.Context(), dir)
			if err == nil {
				_ = daemon.Close()
			}
			if (err == nil) != want {
				t.Errorf("%s, in %s: %v", name, dir, err)
			}
		}
	}
}
