package policy

import (
	"errors"
	"log/slog"
	"net"
	"path"
	"strconv"
	"strings"
	"time"
)

// Parse reads a configuration file over the defaults. An error names the line, the key and the cause.
//
// A working directory never holds a symbolic link, but a path selector may. So resolve, unless it is nil, is given
// the literal directory with which each path glob starts, and returns it with its links resolved.
func Parse(data []byte, resolve func(dir string) string) (*Policy, error) {
	p := Default()
	if err := p.decode(data, resolve); err != nil {
		return nil, err
	}
	return p, nil
}

var logLevelNames = []string{"debug", "info", "warn", "error"}

func (p *Policy) decode(data []byte, resolve func(string) string) error {
	root, err := readYAMLDocument(data)
	if err != nil || root == nil {
		return err
	}
	// Selectors name rules, so they are read last, wherever they stand.
	var protect, only yamlValue
	err = yamlValue{Node: root}.fields(yamlFields{
		"interval":             decodeInto(&p.Interval, decodePositiveDuration),
		"grace":                decodeInto(&p.Grace, decodeDuration),
		"term_timeout":         decodeInto(&p.TermTimeout, decodeDuration),
		"dry_run":              decodeInto(&p.DryRun, decodeBool),
		"max_kills_per_minute": decodeInto(&p.MaxKillsPerMinute, decodeKillRate),
		"listen":               decodeInto(&p.Listen, decodeListen),
		"state_dir":            decodeInto(&p.StateDir, decodeStateDir),
		"web": yamlFields{
			"config_file":   decodeInto(&p.WebConfigFile, decodeFileName),
			"public_status": decodeInto(&p.WebPublicStatus, decodeBool),
		}.decode,
		"log": yamlFields{
			"level":  decodeInto(&p.LogLevel, decodeLogLevel),
			"format": decodeInto(&p.LogJSON, decodeLogIsJSON),
		}.decode,
		"stalled": yamlFields{
			"after":  decodeInto(&p.StalledAfter, decodePositiveDuration),
			"action": decodeInto(&p.StalledAction, decodeChoice(Report, Interrupt, Ignore)),
		}.decode,
		"adopters": decodeInto(&p.adopters, decodeOptionalGlobs(decodeNameGlob)),
		"protect":  func(v yamlValue) error { protect = v; return nil },
		"only":     func(v yamlValue) error { only = v; return refuseEmptyOnly(v) },
		"rules":    p.decodeRules,
	})
	if err != nil {
		return err
	}
	if p.protect, err = p.decodeSelectors(protect, resolve); err != nil {
		return err
	}
	p.only, err = p.decodeSelectors(only, resolve)
	return err
}

func refuseEmptyOnly(v yamlValue) error {
	if v.isEmptyList() {
		return v.errorf("an empty list could mean everything or nothing: " +
			"remove the key to cover every process, or set dry_run to signal none")
	}
	return nil
}

func decodePositiveDuration(v yamlValue) (time.Duration, error) {
	span, err := decodeDuration(v)
	if err == nil && span == 0 {
		return 0, v.errorf("must be more than 0")
	}
	return span, err
}

func decodeKillRate(v yamlValue) (int, error) {
	rate, err := decodeInt(v)
	if err == nil && rate < 1 {
		return 0, v.errorf("must be at least 1; to signal nothing, set dry_run")
	}
	return rate, err
}

func decodeListen(v yamlValue) (string, error) {
	text, err := decodeText(v)
	if err != nil || text == "" {
		return "", err
	}
	host, number, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(number, 10, 16)
	}
	if err != nil || strings.ContainsAny(host, " /*") {
		return "", v.errorf(`%q is not HOST:PORT with a port up to 65535, as in 127.0.0.1:7327 or ":7327"; "" turns HTTP off`, text)
	}
	return text, nil
}

var errTildeInPath = errors.New("~ is not expanded: write the home folder in full")

func decodeFileName(v yamlValue) (string, error) {
	text, err := decodeText(v)
	if err == nil && strings.HasPrefix(text, "~") {
		return "", v.errorf("%q: %w", text, errTildeInPath)
	}
	return text, err
}

func decodeStateDir(v yamlValue) (string, error) {
	text, err := decodeFileName(v)
	if err != nil || text == "" {
		return "", err
	}
	if !path.IsAbs(text) {
		return "", v.errorf("%q must be an absolute path (variables are not expanded)", text)
	}
	return text, nil
}

func decodeLogLevel(v yamlValue) (slog.Level, error) {
	var level slog.Level
	name, err := decodeChoice(logLevelNames...)(v)
	if err != nil {
		return level, err
	}
	err = level.UnmarshalText([]byte(name))
	return level, err
}

func decodeLogIsJSON(v yamlValue) (bool, error) {
	format, err := decodeChoice("text", "json")(v)
	return format == "json", err
}
