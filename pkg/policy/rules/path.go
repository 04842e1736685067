package rules

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// Within returns a test of whether a working directory is one that the selector "path: pathGlob" would select.
// resolve is as for [Parse].
func Within(pathGlob string, resolve func(dir string) string) (func(directory string) bool, error) {
	pattern, err := cleanPathGlob(pathGlob)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", pathGlob, err)
	}
	patterns := withResolved(Globs{pattern}, resolve)
	return func(directory string) bool { return matchPath(patterns, directory) }, nil
}

// matchPath says whether a glob matches the directory. A path without wildcards also covers everything below it.
func matchPath(patterns Globs, directory string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		literal, wild := splitPathGlob(pattern)
		if wild == "" {
			return directory == literal || strings.HasPrefix(directory, strings.TrimSuffix(literal, "/")+"/")
		}
		return Globs{pattern}.Match(directory)
	})
}

// cleanPathGlob spells a glob as the kernel spells a working directory, and refuses one that could match none.
func cleanPathGlob(text string) (string, error) {
	switch {
	case strings.HasPrefix(text, "~"):
		return "", errTildeInPath
	case !path.IsAbs(text) && !strings.HasPrefix(text+"/", "**/"):
		return "", errors.New(`a path must start with "/", or with "**/" to match it in any folder. ` +
			"Relative paths and variables are not supported")
	case slices.Contains(strings.Split(text, "/"), ".."):
		return "", errors.New(`a path with ".." would never match: write it without ".."`)
	}
	pattern := path.Clean(text)
	return pattern, validateGlob(pattern)
}

// splitPathGlob returns the directory before the first element with a wildcard, unescaped, and the rest of the glob.
func splitPathGlob(pattern string) (directory, wild string) {
	var literal []byte
	for i := 0; i < len(pattern); i++ {
		switch pattern[i] {
		case '*', '?', '[', '{':
			if wild == "" {
				return "", pattern
			}
			return directory, wild
		case '/':
			directory = string(literal)
			wild = pattern[i:]
		case '\\':
			i++ // a valid glob does not end here
		}
		literal = append(literal, pattern[i])
	}
	return string(literal), ""
}

var pathGlobEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// withResolved adds each glob again with its symbolic links resolved, since a working directory has none.
func withResolved(patterns Globs, resolve func(string) string) Globs {
	all := slices.Clone(patterns)
	for _, pattern := range patterns {
		directory, wild := splitPathGlob(pattern)
		if directory != "" && resolve != nil {
			target := resolve(directory)
			if path.IsAbs(target) {
				all = append(all, path.Join(pathGlobEscaper.Replace(target), wild))
			}
		}
	}
	return all
}
