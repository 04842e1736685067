package rules

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"gopkg.in/yaml.v3"
)

// Every scalar is read from its text as it was written. YAML's own typing is too forgiving for a program that kills:
// it reads 1.9 as 1, 010 as 8, and a stack called no as false.
type (
	span          time.Duration
	positiveSpan  time.Duration
	boolean       bool
	autoBoolean   string
	killRate      int
	position      int
	stream        int // a descriptor
	logLevel      slog.Level
	logFormat     string
	ruleAction    Action
	stalledAction Action
	listeners     string
	listenAddress string
	loopbackHost  string
	fileName      string
	absolutePath  string
	label         string
	envName       string
	flagName      string
)

// set stores a value unless one of the checks on it failed. It then returns the first failure.
func set[T any](target *T, value T, checks ...error) error {
	if err := firstError(checks...); err != nil {
		return err
	}
	*target = value
	return nil
}

// firstError returns the first of several independent checks that failed, or nil.
func firstError(checks ...error) error {
	for _, err := range checks {
		if err != nil {
			return err
		}
	}
	return nil
}

func errorIf(wrong bool, format string, args ...any) error {
	if wrong {
		return fmt.Errorf(format, args...)
	}
	return nil
}

func choose[T ~string](target *T, text []byte, choices ...string) error {
	for _, choice := range choices {
		if strings.EqualFold(string(text), choice) {
			return set(target, T(choice))
		}
	}
	return fmt.Errorf("unknown value %q; %s", text, suggestOrList(string(text), choices))
}

// suggestOrList names the choice that was probably meant, or else all of them.
func suggestOrList(given string, choices []string) string {
	// Longer text is not a typo, and is costly to compare.
	const longestSlip = 100
	given = strings.ToLower(given[:min(len(given), longestSlip)])
	nearest := ""
	least := max(2, len(given)/3) + 1
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(given, choice)
		if len(given) > 2 && (strings.Contains(choice, given) || strings.Contains(given, choice)) {
			distance = min(distance, 2)
		}
		if distance < least {
			nearest = choice
			least = distance
		}
	}
	if nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the choices are " + strings.Join(choices, ", ")
}

// checkVisible refuses text that is not what it looks like, because a selector with such text would silently match
// nothing.
func checkVisible(text string) error {
	first, _ := utf8.DecodeRuneInString(text)
	switch {
	case first > unicode.MaxASCII && unicode.Is(unicode.Quotation_Mark, first):
		return fmt.Errorf(`%s has typographic quotes, which YAML takes as part of the text: use "`, text)
	case strings.TrimSpace(text) != text || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return fmt.Errorf("%q has an invisible character, or a space at one end", text)
	}
	return nil
}

func (s *span) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	return set(s, span(parsed), err)
}

func (s span) MarshalText() ([]byte, error) { return []byte(FormatDuration(time.Duration(s))), nil }

func (s *positiveSpan) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	return set(s, positiveSpan(parsed), err, errorIf(parsed == 0, "must be more than 0"))
}

func (s positiveSpan) MarshalText() ([]byte, error) { return span(s).MarshalText() }

func (b *boolean) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "true", "yes", "on":
		*b = true
	case "false", "no", "off":
		*b = false
	default:
		return fmt.Errorf("%q is neither true nor false", text)
	}
	return nil
}

func (a *autoBoolean) UnmarshalText(text []byte) error {
	b := new(boolean)
	if b.UnmarshalText(text) == nil {
		text = strconv.AppendBool(nil, bool(*b))
	}
	return choose(a, text, "auto", "true", "false")
}

func parseInt(text []byte) (int, error) {
	number, err := strconv.ParseInt(string(text), 10, 32)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%s is too large", text)
	}
	return int(number), errorIf(err != nil, "%q is not a whole number", text)
}

func (k *killRate) UnmarshalText(text []byte) error {
	rate, err := parseInt(text)
	return set(k, killRate(rate), err, errorIf(rate < 1, "must be at least 1; to signal nothing, set dry_run: true"))
}

func (p *position) UnmarshalText(text []byte) error {
	at, err := parseInt(text)
	return set(p, position(at), err, errorIf(at == 0, "there is no position 0: the first operand is 1, and the last is -1"))
}

var streamNames = []string{"stdin", "stdout", "stderr"}

func (s *stream) UnmarshalText(text []byte) error {
	named := slices.Index(streamNames, strings.ToLower(string(text)))
	if named >= 0 {
		return set(s, stream(named))
	}
	fd, err := parseInt(text)
	return set(s, stream(fd), errorIf(err != nil || fd < 0, "%q is not stdin, stdout, stderr or the number of a descriptor", text))
}

func (s stream) MarshalYAML() (any, error) {
	if int(s) < len(streamNames) {
		return streamNames[s], nil
	}
	return int(s), nil
}

// shorthand is a list or mapping that may also be written as one value.
type shorthand interface {
	UnmarshalYAML(decode func(any) error) error
}

// shape notes whether a value is a scalar, and what it says.
type shape struct {
	scalar bool
	text   string
}

func (s *shape) UnmarshalYAML(node *yaml.Node) error {
	return set(s, shape{scalar: node.Kind == yaml.ScalarNode, text: node.Value})
}

// oneOrMore is a list, for which one value will do.
type oneOrMore[T ~string | ~int] []T

func (l *oneOrMore[T]) UnmarshalYAML(decode func(any) error) error {
	var given shape
	err := decode(&given)
	if err != nil || !given.scalar {
		return decode((*[]T)(l))
	}
	*l = make([]T, 1)
	return decode(&(*l)[0])
}

// lostPipes is a pipesSpec without its methods.
type lostPipes pipesSpec

func (p *pipesSpec) UnmarshalYAML(decode func(any) error) error {
	var given shape
	err := decode(&given)
	if err != nil || !given.scalar {
		return decode((*lostPipes)(p))
	}
	return set(p, pipesSpec{closed: true},
		errorIf(!strings.EqualFold(given.text, "closed"), "unknown value %q; write closed, or {lost: [stdout, stderr]}", given.text))
}

func (p pipesSpec) MarshalYAML() (any, error) {
	if p.closed {
		return "closed", nil
	}
	return lostPipes(p), nil
}

func (l *logLevel) UnmarshalText(text []byte) error {
	if err := choose(new(string), text, "debug", "info", "warn", "error"); err != nil {
		return err
	}
	return (*slog.Level)(l).UnmarshalText(text)
}

func (l logLevel) MarshalText() ([]byte, error) {
	return []byte(strings.ToLower(slog.Level(l).String())), nil
}

func (f *logFormat) UnmarshalText(text []byte) error { return choose(f, text, "text", "json") }

func (l *listeners) UnmarshalText(text []byte) error { return choose(l, text, "none") }

func (a *ruleAction) UnmarshalText(text []byte) error {
	return choose(a, text, "terminate", "report", "ignore")
}

func (a *stalledAction) UnmarshalText(text []byte) error {
	return choose(a, text, "report", "interrupt", "ignore")
}

func (a *listenAddress) UnmarshalText(text []byte) error {
	host, number, _ := net.SplitHostPort(string(text))
	_, err := strconv.ParseUint(number, 10, 16)
	return set(a, listenAddress(text), checkVisible(string(text)), errorIf(len(text) > 0 && (err != nil || strings.ContainsAny(host, " /*")),
		`%q is not an address: write HOST:PORT, as in 127.0.0.1:7327, with a port up to 65535. To turn HTTP off, write ""`, text))
}

func (h *loopbackHost) UnmarshalText(text []byte) error {
	ip, _ := netip.ParseAddr(string(text))
	return set(h, loopbackHost(text), errorIf(string(text) != "localhost" && (!ip.IsLoopback() || ip.Zone() != ""),
		`%q is not localhost or a loopback IP address such as 127.0.0.1 or "::1"; only a port on this host can be proved closed`, text))
}

var errTildeInPath = errors.New("~ is not expanded: write the home folder in full")

func (f *fileName) UnmarshalText(text []byte) error {
	name := string(text)
	return set(f, fileName(name), checkVisible(name), errorIf(strings.HasPrefix(name, "~"), "%q: %w", name, errTildeInPath))
}

func (p *absolutePath) UnmarshalText(text []byte) error {
	return set(p, absolutePath(text), new(fileName).UnmarshalText(text),
		errorIf(len(text) > 0 && !path.IsAbs(string(text)), "%q must be an absolute path (variables are not expanded)", text))
}

var (
	// A rule's name becomes a metric label and a word in logs.
	labelSyntax    = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*$`)
	envNameSyntax  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	flagNameSyntax = regexp.MustCompile(`^--?[^-=\s][^=\s]*$`)
)

func (l *label) UnmarshalText(text []byte) error {
	const longest = 63
	return set(l, label(text), errorIf(len(text) > longest || !labelSyntax.Match(text),
		`%q is not a name: use up to %d lower-case letters, digits, "-", "_" and ".", with a letter or digit first`, text, longest))
}

func (n *envName) UnmarshalText(text []byte) error {
	// The message leaves the text out: it may be NAME=secret.
	return set(n, envName(text), errorIf(!envNameSyntax.Match(text), `give just the name of one variable, in letters, digits and "_"`))
}

func (n *flagName) UnmarshalText(text []byte) error {
	return set(n, flagName(text), checkVisible(string(text)),
		errorIf(!flagNameSyntax.Match(text), "%q is not a flag: write it with its dashes and without a value, as in --engine", text))
}
