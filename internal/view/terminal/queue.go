package terminal

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

const (
	capacity = 1024 // lines
	// writeWait is how long Write waits for a log that is keeping up. That keeps its lines in order with other output,
	// and stores those written just before reaperd is killed.
	writeWait = 10 * time.Millisecond
	flushWait = 2 * time.Second
)

// Queue keeps a log that nobody reads from stopping the program that writes it. It passes each Write on as one line,
// from a goroutine of its own. A line that finds the queue full, or that cannot be written, is dropped.
type Queue struct {
	lines   chan line
	waiting atomic.Int64
	dropped atomic.Uint64
}

type line struct {
	text    []byte
	written chan struct{}
}

// NewQueue starts a queue that lasts as long as the process. When the log has caught up after lines were dropped,
// resumed is called with their number. It may write to the queue.
func NewQueue(log io.Writer, resumed func(dropped uint64)) *Queue {
	q := &Queue{lines: make(chan line, capacity)}
	go func() {
		var reported uint64
		for next := range q.lines {
			_, err := log.Write(next.text)
			if err != nil {
				q.dropped.Add(1)
			}
			dropped := q.Dropped()
			if err == nil && len(q.lines) == 0 && dropped > reported {
				go resumed(dropped - reported)
				reported = dropped
			}
			q.waiting.Add(-1)
			close(next.written)
		}
	}()
	return q
}

// Write never fails, and does not wait at all for a log that is behind.
func (q *Queue) Write(text []byte) (int, error) {
	next := line{text: bytes.Clone(text), written: make(chan struct{})}
	behind := q.waiting.Add(1) > 1
	select {
	case q.lines <- next:
		if !behind {
			select {
			case <-next.written:
			case <-time.After(writeWait):
			}
		}
	default:
		q.waiting.Add(-1)
		q.dropped.Add(1)
	}
	return len(text), nil
}

// Flush waits until the queue is empty, but not for long.
func (q *Queue) Flush() {
	for began := time.Now(); q.waiting.Load() > 0 && time.Since(began) < flushWait; {
		time.Sleep(time.Millisecond)
	}
}

// Dropped counts the lines that were lost so far.
func (q *Queue) Dropped() uint64 { return q.dropped.Load() }
