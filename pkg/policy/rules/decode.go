package rules

import (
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
	return keyError{path: path, cause: fmt.Errorf(format, args...)}
}

func errorOnLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

// lines maps each path of keys to its line in the file. An error should name both, but the YAML library's errors have
// only a line, and those of compile.go only a path.
type lines map[string]int

var (
	lineEnd = regexp.MustCompile(`\r\n?`)
	// The next two match what YAML allows and the library refuses: tabs on a line that is empty or a comment, and the
	// directive of version 1.2. That version differs from 1.1 in how it types scalars, and reaperd does its own typing.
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
	if err := explainSyntax(text, err); err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, nil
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

// unmarkedEncoding picks the encoding of a file with no byte-order mark, which the library does not do. By YAML's rule
// such a file starts with an ASCII character, so a zero byte reveals UTF-16. UTF-8 is left as it is, so that invalid
// bytes are refused and not replaced.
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
		root := document.Content[0]
		if root.Tag != "!!null" || root.Value != "" || root.Kind != yaml.ScalarNode {
			documents = append(documents, document)
		}
	}
}

// maxValues is far above any real configuration. Aliases let a small file stand for a huge one.
const maxValues = 100_000

// visit records the line of each path of keys. It also checks the node against the wanted type, to refuse what the
// library would ignore or describe in Go's terms: a key with no value, a tag, a merge, an unknown key or a wrong value.
func (p lines) visit(node *yaml.Node, want reflect.Type, path string) error {
	node = resolved(node)
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	p[path] = node.Line
	err := checkShape(node, want)
	if err == nil && len(p) > maxValues {
		err = errors.New("the file is too large once its YAML aliases are expanded")
	}
	if err == nil && node.Kind == yaml.ScalarNode {
		err = node.Decode(reflect.New(want).Interface())
	}
	if err != nil {
		return errorOnLine(node.Line, keyError{path: path, cause: err})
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
	fields := fieldsOf(want)
	firstLine := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := resolved(pair[0])
		field := fields[key.Value]
		keyPath := strings.TrimPrefix(path+"."+key.Value, ".")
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
			err = errorAt(keyPath, "duplicate key: it is also on line %d, so merge the two", firstLine[key.Value])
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
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
		case options == "inline":
			maps.Copy(fields, fieldsOf(field.Type))
		case name != "":
			fields[name] = field.Type
		}
	}
	return fields
}

func checkShape(node *yaml.Node, want reflect.Type) error {
	kind := yaml.ScalarNode
	wanted := "one value"
	switch want.Kind() {
	case reflect.Slice:
		kind = yaml.SequenceNode
		wanted = `a list, such as [a, b] or lines that start with "- "`
	case reflect.Map:
		kind = yaml.MappingNode
		wanted = `"key: value" lines`
	case reflect.Struct:
		kind = yaml.MappingNode
		wanted = `"key: value" lines (the keys are ` + strings.Join(slices.Sorted(maps.Keys(fieldsOf(want))), ", ") + ")"
	}
	takesScalar := kind == yaml.ScalarNode || reflect.PointerTo(want).Implements(reflect.TypeFor[shorthand]())
	switch {
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		return fmt.Errorf("YAML reads %q as a tag, and tags are not supported: put quotes around text that starts with \"!\"", node.Tag)
	case node.Tag == "!!null":
		return fmt.Errorf("has no value: remove it, or give it %s", wanted)
	case node.Kind == kind, node.Kind == yaml.ScalarNode && takesScalar:
		return nil
	case node.Kind == yaml.SequenceNode:
		return fmt.Errorf("expected %s, but found a list", wanted)
	case node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle != 0 && takesScalar:
		return errors.New(`expected text, but found keys: put quotes around text that starts with "{"`)
	case node.Kind == yaml.MappingNode:
		return fmt.Errorf("expected %s, but found keys", wanted)
	case kind == yaml.MappingNode && strings.ContainsAny(node.Value, ":="):
		return fmt.Errorf(`expected %s, but found plain text: put a colon and a space after each key`, wanted)
	}
	return fmt.Errorf("expected %s, but found a single value", wanted)
}
