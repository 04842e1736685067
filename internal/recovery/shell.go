package recovery

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/reaperd/reaperd/internal/view/terminal"
)

var plainWord = regexp.MustCompile(`^[\w/][\w/.,:@+-]*$`)

// quote makes a word that a shell takes as it is, and that a terminal shows whole.
func quote(word string) string {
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

// option joins a value to its flag if it could pass for a flag itself.
func option(flag, long, value string) string {
	if strings.HasPrefix(value, "-") {
		return long + "=" + quote(value)
	}
	return flag + " " + quote(value)
}
