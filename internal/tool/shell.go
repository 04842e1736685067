package tool

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reaperd/reaperd/internal/view/terminal"
)

var plainWord = regexp.MustCompile(`^[\w/][\w/.,:@+-]*$`)

// Quote makes a word that a shell takes as it is, and that a terminal shows whole.
func Quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	if terminal.Escape(word) == word {
		// A backslash goes outside the quotes, where fish too takes it as the others do.
		return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(word) + "'"
	}
	// No quote appears inside, so a shell that lacks $'…' still sees only text.
	var quoted strings.Builder
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	return "$'" + quoted.String() + "'"
}

// Option joins a value to its flag if it could pass for a flag itself.
func Option(flag, long, value string) string {
	if strings.HasPrefix(value, "-") {
		return long + "=" + Quote(value)
	}
	return flag + " " + Quote(value)
}

// Assignments returns NAME=VALUE for each of the variables that has a value, in the order of their names.
func Assignments(variables map[string]string) []string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if variables[name] != "" {
			words = append(words, name+"="+Quote(variables[name]))
		}
	}
	return words
}
