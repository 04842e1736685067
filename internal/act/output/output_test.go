package output

import (
	"bytes"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// buffer stands in for a pipe, and for the file that keeps the output.
type buffer struct {
	mutex sync.Mutex
	bytes bytes.Buffer
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.bytes.Write(data)
}

func (b *buffer) Read(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.bytes.Read(data)
}

func (b *buffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.bytes.String()
}

func (b *buffer) unread() int { return len(b.String()) }
func (*buffer) Close() error  { return nil }

func TestOnlyWhatNobodyReadsIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pipe, kept buffer
		held := &Held{ends: []readingEnd{&pipe}, closing: make(chan struct{})}
		held.KeepUnread(&kept)

		_, _ = pipe.Write([]byte("slowly"))
		for range len("slowly") {
			time.Sleep(checkEvery * patience / 2)
			_, _ = pipe.Read(make([]byte, 1))
		}
		if kept.String() != "" {
			t.Errorf("%q was taken from a reader that is only slow", kept.String())
		}

		_, _ = pipe.Write([]byte("unread,"))
		time.Sleep(checkEvery * (patience + 3))
		if kept.String() != "unread," {
			t.Errorf("kept %q after the reader had gone", kept.String())
		}
		_, _ = pipe.Write([]byte("last"))
		held.Close()
		if kept.String() != "unread,last" {
			t.Errorf("kept %q in the end", kept.String())
		}
	})
}
