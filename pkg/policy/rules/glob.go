package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Globs is a list of valid doublestar patterns, of which any one will do.
type Globs []string

// Match reports whether any of the patterns matches the whole text.
func (g Globs) Match(text string) bool { return matchAny(g, text) }

func matchAny[T ~string](patterns []T, text string) bool {
	for _, pattern := range patterns {
		if startsAlike(string(pattern), text) && doublestar.MatchUnvalidated(string(pattern), text) {
			return true
		}
	}
	return false
}

func isMetacharacter(c byte) bool { return c == '*' || c == '?' || c == '[' || c == '{' || c == '\\' }

// startsAlike reports whether the pattern could match, judging by the first byte. That cheaply rules out nearly every
// process on a host.
func startsAlike(pattern, text string) bool {
	return pattern == "" || text == "" || pattern[0] == text[0] || isMetacharacter(pattern[0])
}

const metacharacters = `*?[{\`

// literalPrefix returns the text before the first wildcard.
func literalPrefix(pattern string) string {
	end := strings.IndexAny(pattern, metacharacters)
	if end >= 0 {
		return pattern[:end]
	}
	return pattern
}

// quickGlobs are globs, each with a piece of text that every match must contain. Looking for that piece first is far
// cheaper than trying a glob that starts with a wildcard, as globs on scripts do.
type quickGlobs []quickGlob

type quickGlob struct{ pattern, piece string }

func newQuickGlobs[T ~string](patterns []T) (quick quickGlobs) {
	for _, pattern := range patterns {
		plain := string(pattern)
		longest := ""
		end := strings.IndexAny(plain, `[{\`)
		if end >= 0 {
			plain = plain[:end]
		}
		for piece := range strings.FieldsFuncSeq(plain, func(r rune) bool { return r == '*' || r == '?' }) {
			// A slash beside ** may match nothing.
			piece = strings.Trim(piece, "/")
			if len(piece) > len(longest) {
				longest = piece
			}
		}
		quick = append(quick, quickGlob{pattern: string(pattern), piece: longest})
	}
	return quick
}

func (q quickGlobs) match(text string) bool {
	for _, g := range q {
		if strings.Contains(text, g.piece) && doublestar.MatchUnvalidated(g.pattern, text) {
			return true
		}
	}
	return false
}

func globsOf[T ~string](patterns []T) (globs Globs) {
	for _, pattern := range patterns {
		globs = append(globs, string(pattern))
	}
	return globs
}

// These are the kinds of glob in the configuration. Each refuses the usual ways to write a glob that is valid but can
// never match. In `protect`, such a mistake would go unnoticed until the process had been ended.
type (
	glob       string
	nameGlob   string // on a program's name
	switchGlob string // on a flag
	labelGlob  string // on a user, project or stack
	pathGlob   string // on a working directory
)

// maxGlobBraces bounds the time for a match, which doubles with each pair.
const maxGlobBraces = 8

func validateGlob(pattern string) error {
	switch {
	case pattern == "":
		return errors.New(`the glob is empty; "*" matches any name`)
	case strings.HasPrefix(pattern, "!"):
		return errors.New(`a glob cannot be negated; write \! to match an exclamation mark`)
	case strings.Count(pattern, "{") > maxGlobBraces:
		return fmt.Errorf("too many { in one glob (more than %d): write a list of globs", maxGlobBraces)
	case !doublestar.ValidatePattern(pattern):
		return errors.New(`bad glob: each [ and { needs its ] and }, and \ needs a character after it`)
	}
	return nil
}

func setGlob[T ~string](target *T, pattern string, faults ...error) error {
	err := validateGlob(pattern)
	return set(target, T(pattern), slices.Insert(faults, 0, checkVisible(pattern), errorIf(err != nil, "%q: %w", pattern, err))...)
}

func (g *glob) UnmarshalText(text []byte) error { return setGlob(g, string(text)) }

func (g *nameGlob) UnmarshalText(text []byte) error {
	return setGlob(g, string(text),
		errorIf(slices.Contains(text, '/'), `%q has a "/", but only the name of the program is matched: leave out its folder`, text))
}

func (g *switchGlob) UnmarshalText(text []byte) error {
	start := literalPrefix(string(text))
	return setGlob(g, string(text), errorIf(start != "" && !isFlag(start), "%q is not a flag: write it with its dashes, as in --verbose", text))
}

var unexpandedVariable = regexp.MustCompile(`(^|[^\\])\$[A-Za-z_{]`)

func checkNoVariable(text []byte) error {
	return errorIf(unexpandedVariable.Match(text), `%q: variables are not expanded: write the value, or \$ to match a "$"`, text)
}

func (g *labelGlob) UnmarshalText(text []byte) error {
	pattern := string(text)
	return setGlob(g, pattern, checkNoVariable(text),
		errorIf(strings.HasPrefix(pattern, "^") || strings.Contains(pattern, "|"),
			"%q looks like a regular expression: write a glob such as prod*, or a list", pattern),
		// scan shows project/stack, and Pulumi's own commands take organization/project/stack.
		errorIf(strings.Contains(strings.ReplaceAll(pattern, `\/`, ""), "/"),
			`%q has a "/": give the project and the stack separately, as in {project: shop, stack: prod}. To match a "/", write \/`, pattern),
		errorIf(strings.Contains(pattern, " ") || (strings.Contains(pattern, ",") && !strings.Contains(pattern, "{")),
			"%q has a space or a comma: give several names as a list, as in [a, b]. To match a space or a comma, write ?", pattern))
}

func (g *pathGlob) UnmarshalText(text []byte) error {
	pattern, err := cleanPathGlob(string(text))
	return set(g, pathGlob(pattern), checkVisible(string(text)), checkNoVariable(text), errorIf(err != nil, "%q: %w", text, err))
}
