package linux

import (
	"testing"

	"github.com/reaperd/reaperd/pkg/scan/proc"
)

func TestParseIOCounters(t *testing.T) {
	const text = "rchar: 1\nwchar: 2\nsyscr: 3\nsyscw: 4\nread_bytes: 5\nwrite_bytes: 6\ncancelled_write_bytes: 7\n"
	want := ioCounters{reads: proc.IOCount{Calls: 3, Bytes: 1}, writes: proc.IOCount{Calls: 4, Bytes: 2}, fetched: 5, stored: 6}
	if got, err := parseIOCounters([]byte(text)); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := parseIOCounters([]byte("rchar: 1\n")); err == nil {
		t.Errorf("a part of the file was read as %+v", got)
	}
}
