package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

var (
	libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	// This matches a non-breaking space where YAML needs a plain one. The library would take it for part of a word, and
	// fail elsewhere with a puzzling message.
	nonBreakingSeparator = regexp.MustCompile(`^(\s*|[^#]*[-:,] *)\x{a0}`)
	// syntaxHints name the common slips, by the look of the line.
	syntaxHints = []struct {
		line *regexp.Regexp
		hint string
	}{
		{line: regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x9f]`), hint: "save the file as UTF-8, with no control character"},
		{line: regexp.MustCompile(`^[ -]*\t`), hint: "indent with spaces, not with a tab"},
		{line: regexp.MustCompile("^\\s*```"), hint: "a Markdown fence was copied with the text: remove it"},
		{line: regexp.MustCompile(`(^|[:,\[-])\s*(\*|[\[{][^\s:]*[\]}][^\s,\]}])`), hint: "put quotes around a glob that starts with *, [ or {"},
		{line: regexp.MustCompile(``), hint: `check the indentation, the quotes, and that a space follows each ":"`},
	}
)

// explainSyntax gives the line and the likely cause of the parser's error. It returns nil for a text with no fault.
func explainSyntax(text string, err error) error {
	all := strings.SplitAfter(text, "\n")
	invalidAt := slices.IndexFunc(all, func(line string) bool { return !utf8.ValidString(line) })
	if invalidAt >= 0 {
		return errorOnLine(invalidAt+1, errors.New("text in an unknown encoding: save the file as UTF-8"))
	}
	nonBreakingAt := slices.IndexFunc(all, nonBreakingSeparator.MatchString)
	if nonBreakingAt >= 0 {
		return errorOnLine(nonBreakingAt+1, errors.New("this line has a non-breaking space, perhaps copied from a web page: replace it with a plain space"))
	}
	if err == nil {
		return nil
	}
	// The library names no line, or the one before the enclosing block. So this searches for the shortest start of the
	// file that fails with the same error, and blames its last line.
	at := sort.Search(len(all)-1, func(i int) bool {
		_, earlier := parse(strings.Join(all[:i+1], ""))
		return earlier != nil && earlier.Error() == err.Error()
	})
	hint := ""
	for _, known := range syntaxHints {
		if hint == "" && known.line.MatchString(all[at]) {
			hint = known.hint
		}
	}
	return errorOnLine(at+1, fmt.Errorf("not valid YAML: %s (the parser says: %s)", hint, libraryPrefix.ReplaceAllString(err.Error(), "")))
}
