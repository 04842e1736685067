package tool

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// Flags describes a command line in the style of Go's pflag, in which `-ys dev` means `-y -s dev`.
type Flags struct {
	// Switches holds the letters of the short flags that take no value.
	Switches string
	// FreeText lists the long flags whose value can be any text. Value skips their values, so that in `--message
	// -sprod` it does not take the message for the flag -s.
	FreeText []string
}

// Value returns the last value that the arguments give to a flag. The short name is one letter, or empty.
func (f Flags) Value(args []string, long, short string) string {
	found := ""
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		var name, value string
		var hasValue bool
		word := args[i]
		switch {
		case strings.HasPrefix(word, "--"):
			name, value, hasValue = strings.Cut(word, "=")
			if name != long && !slices.Contains(f.FreeText, name) {
				continue
			}
		case strings.HasPrefix(word, "-"):
			rest := strings.TrimLeft(word[1:], f.Switches)
			if rest == "" || rest[0] == '=' {
				continue
			}
			name = rest[:1]
			value = strings.TrimPrefix(rest[1:], "=")
			hasValue = len(rest) > 1
		default:
			continue
		}
		if !hasValue && i+1 < len(args) {
			i++
			value = args[i]
		}
		if name == long || name == short {
			found = value
		}
	}
	return found
}

// IsTrue reports whether Pulumi and SST would take an environment variable with this value for true.
func IsTrue(value string) bool { return value == "1" || strings.EqualFold(value, "true") }

// Absolute cleans an absolute path. It returns an empty string for a relative one, which would be resolved against
// reaperd's own directory and not the run's.
func Absolute(path string) string { return Below(path, "") }

// Below joins a name to an absolute directory. It is empty for any other, and for a path that no system allows.
func Below(directory, name string) string {
	const longestPath = 4096
	if !filepath.IsAbs(directory) || len(directory)+len(name) > longestPath {
		return ""
	}
	return filepath.Join(directory, name)
}

// Clip shortens a name that another process chose to about 200 bytes. It returns a copy, so that keeping the name does
// not keep a whole command line or environment in memory.
func Clip(name string) string {
	const longest = 200
	if len(name) <= longest {
		return strings.Clone(name)
	}
	end := longest
	for end > 0 && !utf8.RuneStart(name[end]) {
		end--
	}
	return name[:end] + "…"
}

// OwnEnvironment reads the named variables of reaperd's own environment, as [runs.Sighting] does of another's.
func OwnEnvironment(names []string) (map[string]string, error) {
	values := map[string]string{}
	for _, name := range names {
		values[name] = os.Getenv(name)
	}
	return values, nil
}
