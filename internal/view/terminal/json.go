package terminal

import (
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
)

// SafeJSON wraps a writer of JSON. encoding/json leaves DEL, C1 controls and direction marks as they are, and a
// terminal obeys them. SafeJSON writes them as \u escapes, which mean the same in JSON. Each write must hold whole
// characters.
type SafeJSON struct {
	io.Writer
}

func (s SafeJSON) Write(data []byte) (int, error) {
	out := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if r < 0x7f || strconv.IsPrint(r) {
			out = append(out, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	if _, err := s.Writer.Write(out); err != nil {
		return 0, err
	}
	return len(data), nil
}
