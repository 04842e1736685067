package pulumi

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
)

func TestABucketIsReadOnlyAtTheRunsEndpoint(t *testing.T) {
	const one, another = "http://127.0.0.1:1", "http://127.0.0.1:2"
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	t.Setenv("AWS_CONFIG_FILE", t.TempDir()+"/none")
	for name, c := range map[string]struct {
		url, runs, callers string
		want               error
	}{
		"the same":             {url: "s3://state", runs: one, callers: one + "/"},
		"neither has one":      {url: "s3://state"},
		"the URL names it":     {url: "s3://state?endpoint=" + one, callers: another},
		"another cloud":        {url: "gs://state", runs: one},
		"another":              {url: "s3://state", runs: one, callers: another, want: tool.ErrOtherEndpoint},
		"only the run's":       {url: "s3://state", runs: one, want: tool.ErrOtherEndpoint},
		"only the caller's":    {url: "s3://state", callers: one, want: tool.ErrOtherEndpoint},
		"neither can be noted": {url: "s3://state", runs: unknownEndpoint, callers: "rubbish", want: tool.ErrOtherEndpoint},
	} {
		t.Setenv("AWS_ENDPOINT_URL", c.callers)
		if err := checkEndpoint(report.Backend{URL: c.url, Endpoint: c.runs}); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestStacksAtOtherEndpointsAreKeptApartAndNotChecked(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:1")
	_, first := layOut(t, nil)
	first.Backend = report.Backend{Kind: report.BackendRemote, URL: "s3://state", Endpoint: "http://127.0.0.1:2"}
	second := first
	second.Backend.Endpoint = "http://127.0.0.1:3"
	if tool.SurelyShareStack(&first, &second) {
		t.Error("a run at one endpoint could overtake a run at another")
	}
	stacks := Tool{}.Examine(t.Context(), []tool.Run{{Run: first}, {Run: second}}, tool.Host{Online: true})
	if len(stacks) != 2 {
		t.Fatalf("got %d stacks", len(stacks))
	}
	for _, stack := range stacks {
		if !errors.Is(stack.Unchecked, tool.ErrOtherEndpoint) {
			t.Errorf("got %v", stack.Unchecked)
		}
		if !slices.Contains(stack.Environment, "AWS_ENDPOINT_URL_S3="+tool.Quote(stack.Run.Backend.Endpoint)) {
			t.Errorf("the steps set only %q", stack.Environment)
		}
	}
}

const awsConfigText = `# endpoint_url = http://comment
[default]
aws_secret_access_key = hunter2
endpoint_url = http://me:hunter2@127.0.0.1:1 ; The usual one.
[profile plain]
s3 =
  endpoint_url = http://not-read-here
[profile  with-services ]
endpoint_url = http://127.0.0.1:2
services = local
[profile ignoring]
ignore_configured_endpoint_urls = true
services = local
[services local]
s3 =
  addressing_style = path
  endpoint_url = http://127.0.0.1:3
ssm =
  endpoint_url = http://127.0.0.1:4
`

// runOnS3 is a completed run that had these variables.
func runOnS3(t *testing.T, address string, variables map[string]string) report.Run {
	_, run := layOut(t, nil)
	run.Started = time.Now()
	variables["PULUMI_BACKEND_URL"] = address
	run.Backend = report.Backend(placeFrom(variables, run.Directory, run.UID).Backend)
	return Tool{}.Complete(run)
}

func TestTheEndpointInTheAWSConfigIsNoted(t *testing.T) {
	home := t.TempDir()
	write(t, home+"/.aws/config", awsConfigText)
	for _, c := range []struct{ address, variable, value, want string }{
		{address: "s3://state", want: "http://127.0.0.1:1"},
		{address: "s3://state", variable: "AWS_PROFILE", value: "plain"},
		{address: "s3://state", variable: "AWS_PROFILE", value: "ignoring"},
		{address: "s3://state", variable: "AWS_PROFILE", value: "with-services", want: "http://127.0.0.1:3"},
		{address: "s3://state?profile=with-services", variable: "AWS_PROFILE", value: "plain", want: "http://127.0.0.1:3"},
		{address: "s3://state", variable: "AWS_ENDPOINT_URL", value: "http://127.0.0.1:5", want: "http://127.0.0.1:5"},
		{address: "s3://state", variable: "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", value: "true"},
		{address: "s3://state", variable: "AWS_CONFIG_FILE", value: home + "/none"},
		{address: "s3://state", variable: "AWS_CONFIG_FILE", value: home, want: unknownEndpoint},
		{address: "gs://state"},
	} {
		run := runOnS3(t, c.address, map[string]string{"HOME": home, c.variable: c.value})
		if run.Backend.Endpoint != c.want {
			t.Errorf("%+v: got %q", c, run.Backend.Endpoint)
		}
	}
}

func TestABucketIsNotReadWhereTheCallersAWSConfigLeadsElsewhere(t *testing.T) {
	home := t.TempDir()
	for _, variable := range placeVariables {
		t.Setenv(variable, "")
	}
	t.Setenv("HOME", home)
	write(t, home+"/.aws/config", awsConfigText)
	run := runOnS3(t, "s3://state", map[string]string{"HOME": home})
	if err := checkEndpoint(run.Backend); err != nil {
		t.Errorf("with the same config: %v", err)
	}
	t.Setenv("AWS_PROFILE", "with-services")
	if err := checkEndpoint(run.Backend); !errors.Is(err, tool.ErrOtherEndpoint) {
		t.Errorf("with another profile: %v", err)
	}
	t.Setenv("AWS_PROFILE", "")
	write(t, home+"/.aws/config", "[default]\n")
	if err := checkEndpoint(Tool{}.Complete(run).Backend); !errors.Is(err, tool.ErrOtherEndpoint) {
		t.Errorf("after the config has changed: %v", err)
	}
}

func FuzzAWSConfig(f *testing.F) {
	f.Add(awsConfigText)
	f.Fuzz(func(t *testing.T, text string) {
		config, _ := decodeAWSConfig(strings.NewReader(text))
		address, err := url.Parse(config.endpointOf("default"))
		if err == nil && address.User != nil {
			t.Errorf("a user or a password is kept in %q", address)
		}
	})
}
