package proc

import (
	"bytes"
	"slices"
)

// ParseEnviron takes the first value of each name, as getenv does.
func ParseEnviron(data []byte, names []string) map[string]string {
	values := map[string]string{}
	for variable := range bytes.SplitSeq(data, []byte{0}) {
		name, value, isVariable := bytes.Cut(variable, []byte{'='})
		if _, seen := values[string(name)]; isVariable && !seen && slices.Contains(names, string(name)) {
			values[string(name)] = string(value)
		}
	}
	return values
}
