package rules

import (
	"slices"
	"strings"
	"testing"
)

func TestWithin(t *testing.T) {
	resolve := strings.NewReplacer("/tmp", "/private/tmp", "/link", "/odd [1]{a,b}*", "/root-link", "/").Replace
	for _, test := range []struct {
		glob            string
		inside, outside []string
	}{
		{"/srv/app", []string{"/srv/app", "/srv/app/a/b"}, []string{"/srv", "/srv/app2", "/SRV/app", ""}},
		{"/srv//./app/", []string{"/srv/app", "/srv/app/a"}, []string{"/srv"}},
		{"/", []string{"/", "/srv"}, []string{""}},
		{"/**", []string{"/", "/srv/a"}, nil},
		{"/srv/**", []string{"/srv", "/srv/.hidden/b"}, []string{"/srv2", "/"}},
		{"/srv/*/prod", []string{"/srv/a/prod"}, []string{"/srv/a/b/prod", "/srv/a/prod/infra"}},
		{"/srv/job-?/**", []string{"/srv/job-1", "/srv/job-1/a"}, []string{"/srv/job-12"}},
		{"**/infra", []string{"/infra", "/a/b/infra"}, []string{"/a/infra/b", "/a/my-infra"}},
		{"/{a,b/c}/**", []string{"/a/x", "/b/c"}, []string{"/b"}},
		{`/srv/\[x\]`, []string{"/srv/[x]", "/srv/[x]/below"}, []string{"/srv/x"}},
		{"/tmp/build", []string{"/tmp/build", "/private/tmp/build/a"}, []string{"/private/tmp"}},
		{"/tmp/job-*/**", []string{"/tmp/job-1", "/private/tmp/job-1/a"}, []string{"/private/tmp/other"}},
		{"/link", []string{"/odd [1]{a,b}*/below"}, []string{"/odd 1a"}},
		{"/link/*", []string{"/odd [1]{a,b}*/below"}, []string{"/odd 1a/below"}},
		{"/root-link/a*", []string{"/ab"}, []string{"/b"}},
	} {
		within, err := Within(test.glob, resolve)
		if err != nil {
			t.Fatalf("Within(%q): %v", test.glob, err)
		}
		for _, directory := range slices.Concat(test.inside, test.outside) {
			if want := slices.Contains(test.inside, directory); within(directory) != want {
				t.Errorf("%q covers %q: got %t", test.glob, directory, !want)
			}
		}
	}
}

func TestWithinRefuses(t *testing.T) {
	for _, glob := range []string{"", ".", "builds/**", "~/a", "*/a", "**a/b", "/a/../b", "/a/[", `/a\`, `/a\/`} {
		if _, err := Within(glob, nil); err == nil {
			t.Errorf("Within(%q) gave no error", glob)
		}
	}
}
