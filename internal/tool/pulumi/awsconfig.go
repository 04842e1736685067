package pulumi

import (
	"cmp"
	"io"
	"strings"

	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// awsConfig holds what the AWS configuration file says of S3's address, and nothing else. Its keys are the headings of
// the sections, such as "profile dev" and "services local".
type awsConfig map[string]awsSection

type awsSection struct {
	// endpoint is a profile's for every service, and s3Endpoint that in a section of services.
	endpoint, s3Endpoint string
	// services names a profile's section of services.
	services         string
	ignoresEndpoints bool
}

// Size is roughly the memory that it holds.
func (c awsConfig) Size() int {
	const sectionSize = 80
	size := 0
	for heading, section := range c {
		size += sectionSize + len(heading) + len(section.endpoint) + len(section.s3Endpoint) + len(section.services)
	}
	return size
}

// endpointOf returns the address of S3 for the profile. It is empty if the file names none.
func (c awsConfig) endpointOf(profileName string) string {
	profile, found := c["profile "+profileName]
	if !found && profileName == "default" {
		profile = c["default"]
	}
	if profile.ignoresEndpoints {
		return ""
	}
	return cmp.Or(c["services "+profile.services].s3Endpoint, profile.endpoint)
}

// decodeAWSConfig reads the file's format, in which an indented line belongs to the setting with no value above it.
//
// It keeps only the four settings that it needs. An INI library keeps them all, which takes over 70 MiB for a dense file
// of 1 MiB, and any user can make the daemon read such a file.
func decodeAWSConfig(content io.Reader) (awsConfig, error) {
	data, err := storage.ReadSmall(content)
	if err != nil {
		return nil, err
	}
	config := awsConfig{}
	var heading, parent string
	for line := range strings.Lines(string(data)) {
		text := withoutComment(line)
		if strings.HasPrefix(text, "[") {
			heading = tool.Clip(strings.Join(strings.Fields(strings.Trim(text, "[]")), " "))
			parent = ""
			continue
		}
		key, value, isSetting := strings.Cut(text, "=")
		if !isSetting {
			continue
		}
		key = strings.ToLower(strings.TrimSpace(key))
		value = strings.Trim(value, " \t\"'")
		isIndented := line[0] == ' ' || line[0] == '\t'
		switch {
		case isIndented && parent != "":
			key = parent + "." + key
		case value == "":
			parent = key
		default:
			parent = ""
		}
		config.note(heading, key, value)
	}
	return config, nil
}

func (c awsConfig) note(heading, key, value string) {
	section := c[heading]
	switch key {
	case "endpoint_url":
		section.endpoint = cleanEndpoint(value)
	case "s3.endpoint_url":
		section.s3Endpoint = cleanEndpoint(value)
	case "services":
		section.services = tool.Clip(value)
	case "ignore_configured_endpoint_urls":
		section.ignoresEndpoints = tool.IsTrue(value)
	default:
		return
	}
	c[heading] = section
}

// withoutComment also trims the line.
func withoutComment(line string) string {
	text := " " + line
	for _, marker := range []string{" #", " ;", "\t#", "\t;"} {
		text, _, _ = strings.Cut(text, marker)
	}
	return strings.TrimSpace(text)
}
