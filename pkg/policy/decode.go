package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/bmatcuk/doublestar/v4"
	"gopkg.in/yaml.v3"

	"github.com/reaperd/reaperd/internal/duration"
)

// yamlValue is a node with the keys that lead to it. The nodes are walked here because yaml.v3's own decoding
// is too forgiving for a program that kills: it skips a key with no value, and reads 1.9 as 1 and 010 as 8.
type yamlValue struct {
	*yaml.Node
	keyPath string
}

type yamlDecoder func(yamlValue) error

// yamlFields holds a decoder for each key that a mapping may have.
type yamlFields map[string]yamlDecoder

func (f yamlFields) decode(v yamlValue) error { return v.fields(f) }

func (f yamlFields) keys() []string { return slices.Sorted(maps.Keys(f)) }

func decodeInto[T any](target *T, decode func(yamlValue) (T, error)) yamlDecoder {
	return func(v yamlValue) (err error) {
		*target, err = decode(v)
		return err
	}
}

func (v yamlValue) errorf(format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	if v.keyPath == "" {
		return fmt.Errorf("line %d: %w", v.Line, cause)
	}
	return fmt.Errorf("line %d: %s: %w", v.Line, v.keyPath, cause)
}

func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (v yamlValue) isEmptyList() bool { return v.Kind == yaml.SequenceNode && len(v.Content) == 0 }

// expect refuses a node of another kind, a missing value and a tag.
func (v yamlValue) expect(kind yaml.Kind, wanted string) error {
	switch {
	case v.Style&yaml.TaggedStyle != 0 && v.Tag != "!!str":
		return v.errorf("YAML reads %q as a tag, and tags are not supported", v.Tag)
	case v.Tag == "!!null":
		return v.errorf("has no value: give %s, or remove it", wanted)
	case v.Kind == kind:
		return nil
	case v.Kind == yaml.SequenceNode:
		return v.errorf("expected %s, found a list", wanted)
	case v.Kind == yaml.MappingNode && kind == yaml.ScalarNode && v.Style&yaml.FlowStyle != 0:
		return v.errorf(`expected %s, found keys; put quotes around text that starts with "{"`, wanted)
	case v.Kind == yaml.MappingNode:
		return v.errorf("expected %s, found keys", wanted)
	case kind == yaml.MappingNode && strings.ContainsAny(v.Value, ":="):
		return v.errorf(`expected %s, found text; write "key: value", with a space after the colon`, wanted)
	default:
		return v.errorf("expected %s, found a single value", wanted)
	}
}

// fields decodes each entry of a mapping, in the order of the file.
func (v yamlValue) fields(fields yamlFields) error {
	if err := v.expect(yaml.MappingNode, "keys ("+strings.Join(fields.keys(), ", ")+")"); err != nil {
		return err
	}
	lineOf := map[string]int{}
	for pair := range slices.Chunk(v.Content, 2) {
		key := yamlValue{followAlias(pair[0]), v.keyPath}
		decode, known := fields[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return key.errorf("a key must be a plain word")
		case key.Tag == "!!merge":
			return key.errorf("the merge key << is not supported: write the keys out, or use an alias for a whole value")
		case !known:
			return key.errorf("unknown key %q; %s", key.Value, suggestOrList(key.Value, fields.keys()))
		}
		key.keyPath = strings.TrimPrefix(v.keyPath+"."+key.Value, ".")
		if line, repeated := lineOf[key.Value]; repeated {
			return key.errorf("duplicate key, first given on line %d", line)
		}
		lineOf[key.Value] = key.Line
		if err := decode(yamlValue{followAlias(pair[1]), key.keyPath}); err != nil {
			return err
		}
	}
	return nil
}

// someFields is for a mapping whose keys must all match. With none, it would match every process.
func (v yamlValue) someFields(fields yamlFields) error {
	if v.Kind == yaml.MappingNode && len(v.Content) == 0 {
		return v.errorf("the entry is empty: give at least one of %s", strings.Join(fields.keys(), ", "))
	}
	return v.fields(fields)
}

func (v yamlValue) items() ([]yamlValue, error) {
	if err := v.expect(yaml.SequenceNode, `a list (each entry after "- ")`); err != nil {
		return nil, err
	}
	items := make([]yamlValue, len(v.Content))
	for i, item := range v.Content {
		items[i] = yamlValue{followAlias(item), fmt.Sprintf("%s[%d]", v.keyPath, i)}
	}
	return items, nil
}

func decodeList[T any](v yamlValue, decode func(yamlValue) (T, error)) ([]T, error) {
	items, err := v.items()
	if err != nil {
		return nil, err
	}
	var list []T
	for _, item := range items {
		decoded, err := decode(item)
		if err != nil {
			return nil, err
		}
		list = append(list, decoded)
	}
	return list, nil
}

// decodeText takes a scalar as it was written, so that a stack may be called 010 or no.
func decodeText(v yamlValue) (string, error) {
	if err := v.expect(yaml.ScalarNode, "one value"); err != nil {
		return "", err
	}
	if first, _ := utf8.DecodeRuneInString(v.Value); unicode.Is(unicode.Quotation_Mark, first) && first > unicode.MaxASCII {
		return "", v.errorf(`%s has typographic quotes, which YAML takes as part of the text: use "`, v.Value)
	}
	// What cannot be seen would make a selector miss without a word.
	if strings.TrimSpace(v.Value) != v.Value || strings.ContainsFunc(v.Value, isInvisibleRune) {
		return "", v.errorf("%q has an invisible character, or a space at one end", v.Value)
	}
	return v.Value, nil
}

func isInvisibleRune(r rune) bool { return !unicode.IsGraphic(r) }

func decodeDuration(v yamlValue) (time.Duration, error) {
	text, err := decodeText(v)
	if err != nil {
		return 0, err
	}
	span, err := duration.Parse(text)
	if err != nil {
		return 0, v.errorf("%w", err)
	}
	return span, nil
}

func decodeBool(v yamlValue) (bool, error) {
	text, err := decodeText(v)
	if err != nil {
		return false, err
	}
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, v.errorf("%q is neither true nor false", text)
}

func decodeInt(v yamlValue) (int, error) {
	text, err := decodeText(v)
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseInt(text, 10, 32)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, v.errorf("%s is too large", text)
	case err != nil:
		return 0, v.errorf("%q is not a whole number", text)
	}
	return int(number), nil
}

func decodeChoice[T ~string](choices ...T) func(yamlValue) (T, error) {
	return func(v yamlValue) (T, error) {
		text, err := decodeText(v)
		if err != nil {
			return "", err
		}
		names := make([]string, len(choices))
		for i, choice := range choices {
			if names[i] = string(choice); strings.EqualFold(text, names[i]) {
				return choice, nil
			}
		}
		return "", v.errorf("unknown value %q; %s", text, suggestOrList(text, names))
	}
}

// decodeGlobs returns a decoder for one glob or a list of at least one.
func decodeGlobs(decodeOne func(yamlValue) (string, error)) func(yamlValue) (globs, error) {
	return func(v yamlValue) (globs, error) {
		if v.isEmptyList() {
			return nil, v.errorf("the list is empty, so it would match nothing")
		}
		return decodeOptionalGlobs(decodeOne)(v)
	}
}

// decodeOptionalGlobs returns a decoder for one glob or a list, which may be empty.
func decodeOptionalGlobs(decodeOne func(yamlValue) (string, error)) func(yamlValue) (globs, error) {
	return func(v yamlValue) (globs, error) {
		if v.Kind == yaml.SequenceNode {
			return decodeList(v, decodeOne)
		}
		pattern, err := decodeOne(v)
		return globs{pattern}, err
	}
}

func decodeGlob(v yamlValue) (string, error) {
	pattern, err := decodeText(v)
	if err != nil {
		return "", err
	}
	if err := validateGlob(pattern); err != nil {
		return "", v.errorf("%q: %w", pattern, err)
	}
	return pattern, nil
}

// decodeNameGlob reads a glob on a program's name.
func decodeNameGlob(v yamlValue) (string, error) {
	pattern, err := decodeGlob(v)
	if err == nil && strings.Contains(pattern, "/") {
		return "", v.errorf(`%q has a "/", but only the name of the program is matched: leave out its folder`, pattern)
	}
	return pattern, err
}

// maxGlobBraces bounds the time for a match, which doubles with each pair.
const maxGlobBraces = 8

func validateGlob(pattern string) error {
	switch {
	case pattern == "":
		return errors.New(`the glob is empty; "*" matches any name`)
	case strings.HasPrefix(pattern, "!"):
		return errors.New(`a glob cannot be negated; \! is the character itself`)
	case strings.Count(pattern, "{") > maxGlobBraces:
		return fmt.Errorf("too many { in one glob (more than %d): write a list of globs", maxGlobBraces)
	case !doublestar.ValidatePattern(pattern):
		return errors.New(`bad glob: each [ and { needs its ] and }, and \ needs a character after it`)
	}
	return nil
}

// suggestOrList names the choice that was probably meant, or else all of them.
func suggestOrList(given string, choices []string) string {
	// Longer text is no slip of the hand, and is costly to compare.
	const longestSlip = 100
	given = strings.ToLower(given[:min(len(given), longestSlip)])
	nearest, least := "", max(2, len(given)/3)+1
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(given, choice)
		if len(given) > 2 && (strings.Contains(choice, given) || strings.Contains(given, choice)) {
			distance = min(distance, 2)
		}
		if distance < least {
			nearest, least = choice, distance
		}
	}
	if nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the choices are " + strings.Join(choices, ", ")
}
