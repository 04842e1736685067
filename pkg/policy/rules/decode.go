package rules

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

// keyError is a mistake at a path of keys, such as rules[0].proof.
type keyError struct {
	path  string
	cause error
}

func (e keyError) Error() string { return strings.TrimPrefix(e.path+": "+e.cause.Error(), ": ") }

func errorAt(path, format string, args ...any) error {
	return keyError{path, fmt.Errorf(format, args...)}
}

func errorOnLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// lines holds the line of each path of keys, since the library's own errors and those of compile.go have only one of the two.
type lines map[string]int

var (
	lineEnd = regexp.MustCompile(`\r\n?`)
	// YAML allows these two, and the library does not. Versions 1.1 and 1.2 differ in how they type scalars, which is not used.
	tabsBeforeNothing = regexp.MustCompile(`(?m)^[ \t]+(#|$)`)
	newerDirective    = regexp.MustCompile(`(?m)^%YAML 1\.2`)
)

// decode reads a configuration over the values that the file already holds.
func decode(data []byte, file *configFile) (lines, error) {
	text, _, err := transform.String(unicode.BOMOverride(unmarkedEncoding(data)), string(data))
	if err != nil {
		return nil, err
	}
	text = lineEnd.ReplaceAllString(text, "\n")
	text = newerDirective.ReplaceAllString(tabsBeforeNothing.ReplaceAllString(text, "$1"), "%YAML 1.1")
	documents, err := parse(text)
	if err := explainSyntax(text, err); err != nil || len(documents) == 0 {
		return nil, err
	}
	if len(documents) > 1 {
		return nil, errorOnLine(documents[1].Line, errors.New(`a second document starts here: remove the "---", and give each key once`))
	}
	found := lines{}
	if err := found.visit(documents[0].Content[0], reflect.TypeFor[configFile](), ""); err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	for err == nil {
		err = decoder.Decode(file) // the other documents are empty
	}
	if !errors.Is(err, io.EOF) {
		return nil, errorOnLine(found[""], err)
	}
	return found, nil
}

// unmarkedEncoding follows YAML's rule for a file with no byte-order mark, which the library lacks: it starts with ASCII.
// UTF-8 is left as it is, so that what is not valid gets refused, and not mended.
func unmarkedEncoding(data []byte) transform.Transformer {
	switch {
	case len(data) > 1 && data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case len(data) > 1 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.Nop
}

// parse returns the documents that are not empty.
func parse(text string) (documents []yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Tag != "!!null" || root.Value != "" || root.Kind != yaml.ScalarNode {
			documents = append(documents, document)
		}
	}
}

// maxValues is far above any real configuration. Aliases let a small file stand for a huge one.
const maxValues = 100_000

// visit notes each path's line, and refuses with line and path what the library would pass over or put in terms of Go:
// a key with no value, a tag, a merge, an unknown key, a wrong value.
func (p lines) visit(node *yaml.Node, want reflect.Type, path string) error {
	if node = resolved(node); want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	p[path] = node.Line
	err := cmp.Or(checkShape(node, want), faultIf(len(p) > maxValues, "the file is too large, with its aliases written out"))
	if err == nil && node.Kind == yaml.ScalarNode {
		err = node.Decode(reflect.New(want).Interface())
	}
	if err != nil {
		return errorOnLine(node.Line, keyError{path, err})
	}
	if node.Kind == yaml.MappingNode {
		return p.visitKeys(node, want, path)
	}
	for i, item := range node.Content {
		if err := p.visit(item, want.Elem(), fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

func (p lines) visitKeys(node *yaml.Node, want reflect.Type, path string) error {
	fields, firstLine := fieldsOf(want), map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolved(pair[0])
		field, keyPath := fields[key.Value], strings.TrimPrefix(path+"."+key.Value, ".")
		if want.Kind() == reflect.Map {
			field = want.Elem()
		}
		var err error
		switch {
		case key.Kind != yaml.ScalarNode:
			err = errorAt(path, "a key must be a plain word")
		case key.Tag == "!!merge":
			err = errorAt(path, "the merge key << is not supported: write the keys out, or use an alias for a whole value")
		case field == nil:
			err = errorAt(path, "unknown key %q; %s", key.Value, suggestOrList(key.Value, slices.Sorted(maps.Keys(fields))))
		case firstLine[key.Value] > 0:
			err = errorAt(keyPath, "duplicate key, first given on line %d", firstLine[key.Value])
		}
		if err != nil {
			return errorOnLine(key.Line, err)
		}
		firstLine[key.Value] = key.Line
		if err := p.visit(pair[1], field, keyPath); err != nil {
			return err
		}
	}
	return nil
}

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// fieldsOf returns the type of each key of a struct, by its tags.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return fields
	}
	for field := range t.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case options == "inline":
			maps.Copy(fields, fieldsOf(field.Type))
		case name != "":
			fields[name] = field.Type
		}
	}
	return fields
}

func checkShape(node *yaml.Node, want reflect.Type) error {
	kind, wanted := yaml.ScalarNode, "one value"
	switch want.Kind() {
	case reflect.Slice:
		kind, wanted = yaml.SequenceNode, `a list (each entry after "- ")`
	case reflect.Map:
		kind, wanted = yaml.MappingNode, "keys"
	case reflect.Struct:
		kind, wanted = yaml.MappingNode, "keys ("+strings.Join(slices.Sorted(maps.Keys(fieldsOf(want))), ", ")+")"
	}
	takesScalar := kind == yaml.ScalarNode || reflect.PointerTo(want).Implements(reflect.TypeFor[shorthand]())
	switch {
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		return fmt.Errorf("YAML reads %q as a tag, and tags are not supported", node.Tag)
	case node.Tag == "!!null":
		return fmt.Errorf("has no value: give %s, or remove it", wanted)
	case node.Kind == kind, node.Kind == yaml.ScalarNode && takesScalar:
		return nil
	case node.Kind == yaml.SequenceNode:
		return fmt.Errorf("expected %s, found a list", wanted)
	case node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle != 0 && takesScalar:
		return errors.New(`expected text, found keys; put quotes around text that starts with "{"`)
	case node.Kind == yaml.MappingNode:
		return fmt.Errorf("expected %s, found keys", wanted)
	case kind == yaml.MappingNode && strings.ContainsAny(node.Value, ":="):
		return fmt.Errorf(`expected %s, found text; write "key: value", with a space after the colon`, wanted)
	}
	return fmt.Errorf("expected %s, found a single value", wanted)
}
