package policy

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// globs is a list of valid doublestar patterns, of which any one will do.
type globs []string

const globMetacharacters = `*?[{\`

func (g globs) match(text string) bool {
	for _, pattern := range g {
		if startsAlike(pattern, text) && doublestar.MatchUnvalidated(pattern, text) {
			return true
		}
	}
	return false
}

// startsAlike is a shortcut. Every process on the host meets every rule's patterns, and nearly all differ at the first byte.
func startsAlike(pattern, text string) bool {
	if pattern == "" || text == "" || pattern[0] == text[0] {
		return true
	}
	switch pattern[0] {
	case '*', '?', '[', '{', '\\':
		return true
	}
	return false
}

// literalPrefix returns the text before the first wildcard.
func literalPrefix(pattern string) string {
	if end := strings.IndexAny(pattern, globMetacharacters); end >= 0 {
		return pattern[:end]
	}
	return pattern
}
