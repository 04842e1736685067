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
	// The library would take this one for part of a word, and fail elsewhere with a puzzling cause.
	nonBreakingSeparator = regexp.MustCompile(`^(\s*|[^#]*[-:,] *)\x{a0}`)
	// syntaxHints name the common slips, by the look of the line.
	syntaxHints = []struct {
		line *regexp.Regexp
		hint string
	}{
		{regexp.MustCompile(`[\x00-\x08\x0b-\x1f\x7f-\x9f]`), "save the file as UTF-8, with no control character"},
		{regexp.MustCompile(`^[ -]*\t`), "a tab is used for indentation, where YAML allows only spaces"},
		{regexp.MustCompile("^\\s*```"), "a Markdown fence was copied with the text: remove it"},
		{regexp.MustCompile(`(^|[:,\[-])\s*(\*|[\[{][^\s:]*[\]}][^\s,\]}])`), "put quotes around a glob that starts with *, [ or {"},
		{regexp.MustCompile(``), `check the indentation, the quotes, and that a space follows each ":"`},
	}
)

// explainSyntax gives the line and the likely cause of the parser's error. It returns nil for a text with no fault.
func explainSyntax(text string, err error) error {
	all := strings.SplitAfter(text, "\n")
	if at := slices.IndexFunc(all, func(line string) bool { return !utf8.ValidString(line) }); at >= 0 {
		return errorOnLine(at+1, errors.New("text in an unknown encoding: save the file as UTF-8"))
	}
	if at := slices.IndexFunc(all, nonBreakingSeparator.MatchString); at >= 0 {
		return errorOnLine(at+1, errors.New("a non-breaking space, as from a web page, stands where YAML needs a plain one"))
	}
	if err == nil {
		return nil
	}
	// The library names no line, or the one before the enclosing block. The culprit is the line with which the file starts
	// to fail in this way.
	at, hint := sort.Search(len(all)-1, func(i int) bool {
		_, earlier := parse(strings.Join(all[:i+1], ""))
		return earlier != nil && earlier.Error() == err.Error()
	}), ""
	for _, known := range syntaxHints {
		if hint == "" && known.line.MatchString(all[at]) {
			hint = known.hint
		}
	}
	return errorOnLine(at+1, fmt.Errorf("not valid YAML: %s; %s", libraryPrefix.ReplaceAllString(err.Error(), ""), hint))
}
