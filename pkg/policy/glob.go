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
		// Every process on the host passes through here, and nearly all fail on the first byte.
		if strings.HasPrefix(text, literalPrefix(pattern)) && doublestar.MatchUnvalidated(pattern, text) {
			return true
		}
	}
	return false
}

// literalPrefix returns text with which every match of the pattern starts.
func literalPrefix(pattern string) string {
	if end := strings.IndexAny(pattern, globMetacharacters); end >= 0 {
		// "dir/**" also matches "dir".
		return strings.TrimSuffix(pattern[:end], "/")
	}
	return pattern
}
