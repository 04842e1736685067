// Package terminal writes output for people: tables and paragraphs that fit the terminal's width, with colour. It
// escapes control characters, so that text from another process cannot control the terminal.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Escape spells out whatever a terminal would obey or hide: control codes, direction marks and invalid UTF-8.
func Escape(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if (r == utf8.RuneError && size == 1) || !strconv.IsPrint(r) {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// Duration gives the two largest units of a span in seconds, as in 3d4h.
func Duration(seconds float64) string {
	span := time.Duration(max(0, seconds) * float64(time.Second)).Round(time.Second)
	units := []struct {
		size time.Duration
		name string
	}{{size: 24 * time.Hour, name: "d"}, {size: time.Hour, name: "h"}, {size: time.Minute, name: "m"}, {size: time.Second, name: "s"}}
	for i, unit := range units[:len(units)-1] {
		if span < unit.size {
			continue
		}
		text := fmt.Sprintf("%d%s", span/unit.size, unit.name)
		rest := span % unit.size / units[i+1].size
		if rest > 0 {
			text += fmt.Sprintf("%d%s", rest, units[i+1].name)
		}
		return text
	}
	return fmt.Sprintf("%ds", span/time.Second)
}

// Bytes gives a size in decimal units.
func Bytes(size uint64) string { return humanize.Bytes(size) }

// Count gives a number with the noun that agrees with it.
func Count(n int, one, many string) string { return english.Plural(n, one, many) }

// Stack gives "project/stack", or the half that is known.
func Stack(project, stack string) string {
	if project == "" || stack == "" {
		return project + stack
	}
	return project + "/" + stack
}
