package pulumi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"

	"gopkg.in/yaml.v3"

	"github.com/reaperd/reaperd/internal/tool/storage"
)

const (
	// maxYAMLValue bounds a name that goes into the status.
	maxYAMLValue = 1024
	// maxParsedYAML bounds what the library is given, since it needs 200 times the size of a dense document.
	maxParsedYAML = 16 << 10
)

// parsingYAML keeps that memory from adding up over all users. A parse of the largest size takes a few milliseconds.
var parsingYAML sync.Mutex

// Size is the memory that the project holds.
func (p project) Size() int { return len(p.name) + len(p.address) }

func decodeProject(content io.Reader) (project, error) {
	text, err := storage.ReadSmall(content)
	if err != nil {
		return project{}, err
	}
	if len(text) > maxParsedYAML {
		text = excerpt(text)
	}
	document, err := parseYAML(text)
	if err != nil {
		return project{}, err
	}
	name, nameFound := textAt(document, "name")
	address, addressFound := textAt(document, "backend", "url")
	if !nameFound || !addressFound {
		return project{}, storage.ErrDamaged
	}
	return project{name: name, address: address}, nil
}

// excerpt returns the parts of a large project file that hold its name and its backend. A Pulumi YAML program can be large.
func excerpt(text []byte) []byte {
	var fields struct {
		Name    json.RawMessage `json:"name"`
		Backend json.RawMessage `json:"backend"`
	}
	if json.Unmarshal(text, &fields) == nil {
		kept, _ := json.Marshal(fields) // It was just decoded.
		return kept
	}
	var kept []byte
	keeping := false
	for line := range bytes.Lines(text) {
		startsTopLevelKey := !bytes.ContainsAny(line[:1], " \t\r\n#")
		if startsTopLevelKey {
			key, _, _ := bytes.Cut(line, []byte(":"))
			// A merge is kept so that it is noticed, since it could supply either key.
			keeping = slices.Contains([]string{"name", "backend", "<<"}, string(bytes.Trim(key, `"' `)))
		}
		if keeping {
			kept = append(kept, line...)
		}
	}
	return kept
}

// layoutVersion is the version in a backend's meta.yaml.
type layoutVersion string

// Size is the memory that it holds.
func (v layoutVersion) Size() int { return len(v) }

func decodeLayoutVersion(content io.Reader) (layoutVersion, error) {
	text, err := storage.ReadSmall(content)
	if err != nil {
		return "", err
	}
	document, err := parseYAML(text)
	if err != nil {
		return "", err
	}
	version, found := textAt(document, "version")
	if !found {
		return "", storage.ErrDamaged
	}
	return layoutVersion(version), nil
}

// parseYAML has the library only parse. To fill a struct, that compares every key with every other, and panics on some.
func parseYAML(text []byte) (*yaml.Node, error) {
	if len(text) > maxParsedYAML {
		return nil, fmt.Errorf("%w (%d KiB)", storage.ErrTooLarge, maxParsedYAML>>10)
	}
	parsingYAML.Lock()
	defer parsingYAML.Unlock()
	var document yaml.Node
	if yaml.Unmarshal(text, &document) != nil || len(document.Content) == 0 {
		return nil, storage.ErrDamaged
	}
	return document.Content[0], nil
}

// textAt returns the text that the keys lead to, which is empty where there is none. It returns false if it cannot be sure.
func textAt(node *yaml.Node, keys ...string) (string, bool) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	switch {
	case node.Tag == "!!null":
		return "", true
	case len(keys) == 0:
		return node.Value, node.Kind == yaml.ScalarNode && len(node.Value) <= maxYAMLValue
	case node.Kind != yaml.MappingNode:
		return "", false
	}
	merges := false
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].Value == keys[0] {
			return textAt(pair[1], keys[1:]...)
		}
		merges = merges || pair[0].Tag == "!!merge"
	}
	return "", !merges // A merge could supply the key.
}
