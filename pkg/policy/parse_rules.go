package policy

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// maxRules bounds the series of each metric, and the work for each process.
const maxRules = 200

var (
	// A rule's name becomes a metric label and a word in logs.
	ruleNameSyntax = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]*$`)
	envNameSyntax  = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	flagNameSyntax = regexp.MustCompile(`^--?[^-=\s][^=\s]*$`)
)

// decodeRules overrides the rules that p has, and appends the others.
func (p *Policy) decodeRules(v yamlValue) error {
	entries, err := v.items()
	if err != nil {
		return err
	}
	if len(entries) > maxRules {
		return v.errorf("more than %d rules", maxRules)
	}
	builtIn := p.RuleNames()
	lineOf := map[string]int{}
	for _, entry := range entries {
		// The name says which rule the other keys change, and may stand after them.
		var given rule
		if err := entry.fields(given.yamlFields()); err != nil {
			return err
		}
		if given.name == "" {
			return entry.errorf("a rule needs a name")
		}
		if line, taken := lineOf[given.name]; taken {
			return entry.errorf("the rule %q is already given on line %d", given.name, line)
		}
		lineOf[given.name] = entry.Line

		r := rule{action: Report}
		index := slices.Index(builtIn, given.name)
		if index >= 0 {
			r = *p.rules[index]
		}
		if err := entry.fields(r.yamlFields()); err != nil {
			return err
		}
		if err := refuseIncompleteRule(entry, &r, builtIn); err != nil {
			return err
		}
		if index >= 0 {
			p.rules[index] = &r
		} else {
			p.rules = append(p.rules, &r)
		}
	}
	return nil
}

func refuseIncompleteRule(entry yamlValue, r *rule, builtIn []string) error {
	if len(r.match) == 0 {
		return entry.errorf("%q is not a built-in rule, and a new rule needs match; %s", r.name, suggestOrList(r.name, builtIn))
	}
	if r.action == Terminate && !r.hasProof() {
		return entry.errorf("the rule %q terminates without a proof: every daemon is adopted too, "+
			"so give proof.ports or proof.pipes, or set action to report", r.name)
	}
	return nil
}

// yamlFields returns decoders that each replace one key whole, and never write to what a copied rule shares.
func (r *rule) yamlFields() yamlFields {
	return yamlFields{
		"name":  decodeInto(&r.name, decodeLabelName),
		"match": decodeInto(&r.match, decodeMatchers),
		"arguments": func(v yamlValue) error {
			r.switches, r.flagsFirst = nil, false
			return v.fields(yamlFields{
				"switches":    decodeInto(&r.switches, decodeOptionalGlobs(decodeSwitchGlob)),
				"flags_first": decodeInto(&r.flagsFirst, decodeBool),
			})
		},
		"project": decodeInto(&r.project, decodeSource),
		"stack":   decodeInto(&r.stack, decodeSource),
		"proof": func(v yamlValue) error {
			r.ports, r.pipes = nil, false
			return v.fields(yamlFields{
				"ports": decodeInto(&r.ports, decodePorts),
				"pipes": decodeInto(&r.pipes, decodePipesClosed),
			})
		},
		"action": decodeInto(&r.action, decodeChoice(Terminate, Report, Ignore)),
		"grace": func(v yamlValue) error {
			grace, err := decodeDuration(v)
			r.grace = &grace
			return err
		},
	}
}

func decodeLabelName(v yamlValue) (string, error) {
	const longest = 63
	name, err := decodeText(v)
	if err == nil && (len(name) > longest || !ruleNameSyntax.MatchString(name)) {
		return "", v.errorf(`%q is not a name: use up to %d lower-case letters, digits, "-", "_" and ".", with a letter or digit first`,
			name, longest)
	}
	return name, err
}

func decodeMatchers(v yamlValue) ([]matcher, error) {
	if v.isEmptyList() {
		return nil, v.errorf("the list is empty; to turn a rule off, set action to ignore")
	}
	return decodeList(v, decodeMatcher)
}

func decodeMatcher(v yamlValue) (matcher, error) {
	var m matcher
	err := v.someFields(yamlFields{
		"program": decodeInto(&m.program, decodeGlobs(decodeNameGlob)),
		"script":  decodeInto(&m.script, decodeGlobs(decodeGlob)),
		"module":  decodeInto(&m.module, decodeGlobs(decodeGlob)),
		"arg":     decodeInto(&m.arg, decodeGlobs(decodeGlob)),
		"env":     decodeInto(&m.env, decodeEnvName),
	})
	switch {
	case err != nil:
		return m, err
	case m.program == nil && m.script == nil && m.module == nil && m.arg == nil:
		return m, v.errorf("env alone is no match, since every descendant inherits a variable: add program, script, module or arg")
	case m.script != nil && m.module != nil:
		return m, v.errorf("no process runs both a script and a module: give each an entry of its own")
	}
	return m, nil
}

func decodeSwitchGlob(v yamlValue) (string, error) {
	pattern, err := decodeGlob(v)
	if err == nil && literalPrefix(pattern) != "" && !strings.HasPrefix(pattern, "-") {
		return "", v.errorf("%q is not a flag: write it with its dashes, as in --verbose", pattern)
	}
	return pattern, err
}

func decodeEnvName(v yamlValue) (string, error) {
	name, err := decodeText(v)
	if err == nil && !envNameSyntax.MatchString(name) {
		// The text is left out: it may be NAME=secret.
		return "", v.errorf(`give just the name of one variable, in letters, digits and "_"`)
	}
	return name, err
}

func decodeFlagName(v yamlValue) (string, error) {
	name, err := decodeText(v)
	if err == nil && !flagNameSyntax.MatchString(name) {
		return "", v.errorf("%q is not a flag: write it with its dashes and without a value, as in --engine", name)
	}
	return name, err
}

func decodePosition(v yamlValue) (int, error) {
	position, err := decodeInt(v)
	if err == nil && position == 0 {
		return 0, v.errorf("there is no position 0: the first operand is 1, and the last is -1")
	}
	return position, err
}

func decodeSource(v yamlValue) (source, error) {
	return decodeSourceBeside(v, yamlFields{})
}

// decodeSourceBeside reads a source from a mapping that may hold the other given keys too.
func decodeSourceBeside(v yamlValue, fields yamlFields) (source, error) {
	var s source
	fields["flag"] = decodeInto(&s.flag, decodeFlagName)
	fields["position"] = decodeInto(&s.position, decodePosition)
	fields["env"] = decodeInto(&s.env, decodeEnvName)
	if err := v.fields(fields); err != nil {
		return s, err
	}
	if s == (source{}) || !slices.Contains([]source{{flag: s.flag}, {position: s.position}, {env: s.env}}, s) {
		return s, v.errorf("give exactly one of flag, position and env")
	}
	return s, nil
}

func decodePorts(v yamlValue) ([]port, error) {
	taken := map[string]bool{}
	return decodeList(v, func(entry yamlValue) (port, error) {
		p := port{name: "port"}
		from, err := decodeSourceBeside(entry, yamlFields{
			"name": decodeInto(&p.name, decodeLabelName),
			"host": decodeInto(&p.host, decodeLoopbackHost),
		})
		if err != nil {
			return p, err
		}
		if taken[p.name] {
			return p, entry.errorf("two ports are called %q: give each its own name", p.name)
		}
		taken[p.name] = true
		p.source = from
		return p, nil
	})
}

func decodeLoopbackHost(v yamlValue) (string, error) {
	host, err := decodeText(v)
	if err != nil || host == "localhost" {
		return host, err
	}
	if ip, err := netip.ParseAddr(host); err != nil || !ip.IsLoopback() || ip.Zone() != "" {
		return "", v.errorf(`%q is not localhost or a loopback IP address such as 127.0.0.1 or "::1"; `+
			"only a port on this host can be proved closed", host)
	}
	return host, nil
}

func decodePipesClosed(v yamlValue) (bool, error) {
	_, err := decodeChoice("closed")(v)
	return err == nil, err
}
