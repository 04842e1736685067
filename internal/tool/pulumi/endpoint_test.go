package pulumi

import (
	"errors"
	"slices"
	"testing"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
)

func TestABucketIsReadOnlyAtTheRunsEndpoint(t *testing.T) {
	const one, another = "http://127.0.0.1:1", "http://127.0.0.1:2"
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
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
