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

// Quote quotes a word for a command that a person will paste into a shell. Control characters are written as escapes,
// so that the terminal shows them and does not act on them.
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

// Option writes a flag with its quoted value, as in `-s dev`. If the value starts with a dash, it uses the long form,
// as in `--stack=-dev`, so that the value is not taken for another flag.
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
