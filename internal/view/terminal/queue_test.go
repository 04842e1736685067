package terminal

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

type gatedLog struct {
	open chan struct{}
	text bytes.Buffer
}

func (g *gatedLog) Write(text []byte) (int, error) {
	<-g.open
	return g.text.Write(text)
}

func TestEveryLineIsWrittenInOrderOrCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, gap := &gatedLog{open: make(chan struct{})}, make(chan uint64)
		q := NewQueue(log, func(dropped uint64) { gap <- dropped })
		defer close(q.lines)
		var want strings.Builder
		for i := range capacity + 1 {
			_, _ = fmt.Fprintln(io.MultiWriter(q, &want), i)
		}
		for range 7 {
			_, _ = fmt.Fprintln(q, "too many")
		}
		q.Flush() // gives up
		close(log.open)
		q.Flush()
		if log.text.String() != want.String() {
			t.Errorf("got %d bytes, want %d", log.text.Len(), want.Len())
		}
		if told := <-gap; told != 7 || q.Dropped() != 7 {
			t.Errorf("told of %d dropped lines and counted %d, want 7", told, q.Dropped())
		}
	})
}
