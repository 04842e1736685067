package proc

import (
	"bytes"
	"slices"
)

// ParseEnviron returns the named variables from an environment whose entries end in NUL. If a name appears twice, the
// first value counts, as it does for getenv.
func ParseEnviron(data []byte, names []string) map[string]string {
	values := map[string]string{}
	for variable := range bytes.SplitSeq(data, []byte{0}) {
		name, value, isVariable := bytes.Cut(variable, []byte{'='})
		_, seen := values[string(name)]
		if isVariable && !seen && slices.Contains(names, string(name)) {
			values[string(name)] = string(value)
		}
	}
	return values
}
