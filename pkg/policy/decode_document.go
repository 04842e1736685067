package policy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// readYAMLDocument returns the root of the one document in a file, or nil if the file says nothing.
func readYAMLDocument(data []byte) (*yaml.Node, error) {
	text, err := normalizeYAMLText(data)
	if err != nil {
		return nil, err
	}
	documents, err := parseYAMLStream(text)
	switch {
	case err != nil:
		return nil, explainYAMLSyntax(text, err)
	case len(documents) == 0:
		return nil, nil
	case len(documents) > 1:
		return nil, fmt.Errorf(`line %d: a second document starts here: remove the "---", and give each key once`, documents[1].Line)
	}
	root := documents[0].Content[0]
	budget := maxExpandedYAML
	return root, limitYAMLExpansion(root, 0, &budget)
}

// parseYAMLStream returns the documents that are not empty.
func parseYAMLStream(text string) (documents []*yaml.Node, err error) {
	defer func() {
		// yaml.v3 is unmaintained and has panicked on odd input. A reload must not bring the daemon down.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Tag != "!!null" || root.Value != "" || root.Kind != yaml.ScalarNode {
			documents = append(documents, document)
		}
	}
}

var nonBreakingSeparator = regexp.MustCompile(`^(\s*|[^#]*[-:,] *)\x{a0}`)

// normalizeYAMLText returns UTF-8 with plain line ends. It refuses the slips for which yaml.v3 would give
// no line or a puzzling cause.
func normalizeYAMLText(data []byte) (string, error) {
	text := string(data)
	if order := utf16ByteOrder(data); order != nil {
		if len(data)%2 != 0 {
			return "", fmt.Errorf("line %d: the UTF-16 text is cut short", bytes.Count(data, []byte("\n"))+1)
		}
		units := make([]uint16, 0, len(data)/2)
		for pair := range slices.Chunk(data, 2) {
			units = append(units, order.Uint16(pair))
		}
		text = string(utf16.Decode(units))
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimLeft(text, "\uFEFF"))
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		switch content := strings.TrimLeft(line, " \t"); {
		case !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
			return "", fmt.Errorf("line %d: a control character, or text in an unknown encoding: save the file as UTF-8", i+1)
		case strings.HasPrefix(content, "```"):
			return "", fmt.Errorf("line %d: a Markdown fence was copied with the text: remove it", i+1)
		case nonBreakingSeparator.MatchString(line):
			return "", fmt.Errorf("line %d: a non-breaking space, as from a web page, stands where YAML needs a plain one", i+1)
		case content == "" || content[0] == '#':
			// YAML allows a tab on such a line, and yaml.v3 does not.
			lines[i] = strings.ReplaceAll(line, "\t", " ")
		case strings.HasPrefix(line, "%YAML 1.2"):
			// yaml.v3 knows only this directive. The versions differ in how they type scalars, which is not used here.
			lines[i] = "%YAML 1.1"
		}
	}
	return strings.Join(lines, "\n"), nil
}

// utf16ByteOrder knows UTF-16 by its mark, or by a first character in ASCII. It returns nil for anything else.
func utf16ByteOrder(data []byte) binary.ByteOrder {
	if len(data) < 2 {
		return nil
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if first := order.Uint16(data); first == 0xFEFF || (first > 0 && first < utf8.RuneSelf) {
			return order
		}
	}
	return nil
}

var (
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	unquotedGlob    = regexp.MustCompile(`(^|[:,\[-])\s*(\*|[\[{][^\s:]*[\]}][^\s,\]}])`)
)

// explainYAMLSyntax gives the line of a syntax error, and the cause where it is a common one.
func explainYAMLSyntax(text string, err error) error {
	// yaml.v3 names no line, or the one before the enclosing block. The culprit is the line with which the
	// file starts to fail in this way.
	lines := strings.SplitAfter(text, "\n")
	index := sort.Search(len(lines)-1, func(i int) bool {
		_, prefixErr := parseYAMLStream(strings.Join(lines[:i+1], ""))
		return prefixErr != nil && prefixErr.Error() == err.Error()
	})
	line := lines[index]
	indentation := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]
	cause := "not valid YAML: " + yamlErrorPrefix.ReplaceAllString(err.Error(), "")
	switch {
	case strings.Contains(indentation, "\t"):
		cause = "a tab is used for indentation: YAML allows only spaces"
	case unquotedGlob.MatchString(line):
		cause += `; put quotes around a glob that starts with *, [ or {`
	case strings.Contains(cause, "expected key") || strings.Contains(cause, "not allowed in this context"):
		cause += `; check the indentation, and that a space follows each ":"`
	}
	return fmt.Errorf("line %d: %s", index+1, cause)
}

// Aliases let a small file stand for a huge or endless one. These limits are far above any real configuration.
const (
	maxExpandedYAML = 2 << 20 // bytes of text, and one more for each node
	maxYAMLDepth    = 32
)

func limitYAMLExpansion(n *yaml.Node, depth int, budget *int) error {
	target := followAlias(n)
	if *budget -= 1 + len(target.Value); *budget < 0 || depth > maxYAMLDepth {
		return fmt.Errorf("line %d: too large or too deeply nested, with its aliases written out", n.Line)
	}
	for _, child := range target.Content {
		if err := limitYAMLExpansion(child, depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}
