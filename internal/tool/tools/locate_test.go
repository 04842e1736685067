package tools

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

// sighting is of Pulumi's engine in /shop, or of a plugin if a role is given.
func sighting(role rules.Role, commandLine string, environment ...string) runs.Sighting {
	env := func(names []string) (map[string]string, error) {
		found := map[string]string{}
		for _, name := range names {
			for _, pair := range append([]string{"PULUMI_HOME=/p"}, environment...) {
				if value, isIt := strings.CutPrefix(pair, name+"="); isIt {
					found[name] = value
				}
			}
		}
		return found, nil
	}
	return runs.Sighting{
		Pack: "pulumi", Role: role, IsEngine: role == "", UID: uint32(os.Geteuid()), Directory: "/shop", Args: strings.Fields(commandLine), Env: env,
	}
}

func TestThePlaceOfAPulumiRun(t *testing.T) {
	account, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	up := func(environment ...string) runs.Sighting { return sighting("", "pulumi up", environment...) }
	inFolder := func(path string) func(*runs.Place) {
		return func(p *runs.Place) { p.Kind, p.Path = "file", path }
	}
	onStack := func(p *runs.Place) { p.Stack = "dev" }
	for name, c := range map[string]struct {
		seen runs.Sighting
		want func(*runs.Place)
	}{
		"the account's home, not HOME": {up("PULUMI_HOME=", "HOME=/elsewhere"), func(p *runs.Place) {
			p.Home = account.HomeDir + "/.pulumi"
			p.EndpointFile = "/elsewhere/.aws/config"
		}},
		"a login of its own":         {up("PULUMI_CREDENTIALS_PATH=/login"), func(p *runs.Place) { p.Login = "/login" }},
		"a relative folder":          {up("PULUMI_BACKEND_URL=file://../state?secret=1"), inFolder("/state")},
		"a folder with escapes":      {up("PULUMI_BACKEND_URL=file:///a b/100%25%3F"), inFolder("/a b/100%?")},
		"the home folder":            {up("PULUMI_BACKEND_URL=file://~"), inFolder(account.HomeDir)},
		"a prefix that is no folder": {up("PULUMI_BACKEND_URL=file:///state?prefix=a"), inFolder("")},
		"a bucket": {up("PULUMI_BACKEND_URL=s3://state?prefix=a/&token=secret", "AWS_PROFILE=prod", "AWS_REGION=eu-west-1"), func(p *runs.Place) {
			p.Backend = runs.Backend{Kind: "remote", URL: "s3://state?prefix=a/", Home: "/p", Profile: "prod", Region: "eu-west-1"}
		}},
		"an endpoint":                          {up("AWS_ENDPOINT_URL=http://me:secret@minio:9000/?token=secret"), func(p *runs.Place) { p.Endpoint = "http://minio:9000" }},
		"S3's own endpoint":                    {up("AWS_ENDPOINT_URL=http://all", "AWS_ENDPOINT_URL_S3=http://s3"), func(p *runs.Place) { p.Endpoint = "http://s3" }},
		"an ignored endpoint":                  {up("AWS_ENDPOINT_URL=http://all", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true"), func(*runs.Place) {}},
		"an endpoint that may hide a password": {up("AWS_ENDPOINT_URL=http://me:1/secret@minio"), func(p *runs.Place) { p.Endpoint = "unknown" }},
		"Azure's account": {up("PULUMI_BACKEND_URL=azblob://state", "AZURE_STORAGE_ACCOUNT=prod"), func(p *runs.Place) {
			p.Backend = runs.Backend{Kind: "remote", URL: "azblob://state?storage_account=prod", Home: "/p", StorageAccount: "prod"}
		}},
		"a relative -C is in the directory": {sighting("", "pulumi -C infra up"), func(*runs.Place) {}},
		"an absolute -C":                    {sighting("", "pulumi -C/infra up"), func(p *runs.Place) { p.Directory = "/infra" }},
		"a cluster of flags":                {sighting("", "pulumi up -ys dev", "PULUMI_STACK=other"), onStack},
		"a message like a flag":             {sighting("", "pulumi up -s=dev -m -sx --message -sy"), onStack},
		"the option's variable":             {up("PULUMI_OPTION_STACK=dev", "PULUMI_STACK=other"), onStack},
		"the stack's variable":              {up("PULUMI_STACK=dev"), onStack},
		"an organization":                   {sighting("", "pulumi up -s acme/dev"), func(p *runs.Place) { p.Organization, p.Stack = "acme", "dev" }},
		"no checkpoints":                    {up("PULUMI_SKIP_CHECKPOINTS=true"), func(p *runs.Place) { p.SkipsCheckpoints = true }},
		"only a preview, with a value":      {sighting("", "pulumi destroy --preview-only=true"), func(p *runs.Place) { p.Phase = runs.PreviewOnly }},
		"more than a preview":               {sighting("", "pulumi destroy --preview-only=false"), func(*runs.Place) {}},
		"only a preview":                    {sighting("", "pulumi refresh --preview-only"), func(p *runs.Place) { p.Phase = runs.PreviewOnly }},
		"the last of two flags":             {sighting("", "pulumi destroy --preview-only --preview-only=0"), func(*runs.Place) {}},
		"the last of two, turned on":        {sighting("", "pulumi destroy --preview-only=F --preview-only=t"), func(p *runs.Place) { p.Phase = runs.PreviewOnly }},
		"a preview by its variable":         {sighting("", "pulumi destroy", "PULUMI_OPTION_PREVIEW_ONLY=1"), func(p *runs.Place) { p.Phase = runs.PreviewOnly }},
		"a flag beats its variable":         {sighting("", "pulumi destroy --preview-only=false", "PULUMI_OPTION_PREVIEW_ONLY=1"), func(*runs.Place) {}},
		"an import with a converter":        {sighting("", "pulumi import --from terraform a"), func(p *runs.Place) { p.Phase = tool.Converting }},
		"a converter by its variable":       {sighting("", "pulumi import", "PULUMI_OPTION_FROM=arm"), func(p *runs.Place) { p.Phase = tool.Converting }},
		"a converter that up ignores":       {up("PULUMI_OPTION_FROM=arm"), func(*runs.Place) {}},
		"another event log":                 {sighting("", "pulumi up --event-log /tmp/eventlog.json"), func(*runs.Place) {}},
		"a nested CLI keeps its folder":     {up("PULUMI_ROOT_DIRECTORY=/outer"), func(*runs.Place) {}},
		"a CLI with sst's environment":      {up("PULUMI_BACKEND_URL=file://" + work), inFolder(work)},
		"a provider names no stack":         {sighting(rules.Provider, "p", "PULUMI_STACK=dev", "PULUMI_ROOT_DIRECTORY=/root"), func(p *runs.Place) { p.Directory = "/root" }},
		"a program in a preview":            {sighting(rules.Program, "node run --monitor a --dry-run"), func(p *runs.Place) { p.Phase = runs.Previewing }},
		"a compiled program at work":        {sighting(rules.Program, "p", "PULUMI_DRY_RUN=false"), func(p *runs.Place) { p.Phase = runs.Applying }},
		"a Python program at work": {sighting(rules.Program, "python run --monitor a --dry_run false --organization acme"), func(p *runs.Place) {
			p.Phase, p.Organization = runs.Applying, "acme"
		}},
	} {
		want := runs.Place{Tool: "pulumi", Directory: "/shop", Backend: runs.Backend{Home: "/p"}}
		c.want(&want)
		if got := locate(runs.Place{}, c.seen); got != want {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, want)
		}
	}
	converting := runs.Place{Tool: "pulumi", Directory: "/shop", Phase: tool.Converting}
	if got := locate(converting, sighting(rules.Host, "h")); got != converting {
		t.Errorf("after a converting import has started a host: %+v", got)
	}
	unreadable := up()
	unreadable.Env = func([]string) (map[string]string, error) {
		return map[string]string{"HOME": "/me"}, errors.New("cut short")
	}
	if got := locate(runs.Place{}, unreadable); got != (runs.Place{Tool: "pulumi", Directory: "/shop"}) {
		t.Errorf("with an unreadable environment: %+v", got)
	}
}

const work = "/app/.sst/pulumi/7ffffe64a1b2c3d4e5f60718"

func TestThePlaceOfAnSSTRun(t *testing.T) {
	environment := []string{"PULUMI_BACKEND_URL=file://" + work, "SST_AWS_REGION=eu-west-1", "AWS_PROFILE=prod"}
	want := runs.Place{
		Tool: "sst", Directory: "/app", EventLog: work + "/eventlog.json",
		Backend: runs.Backend{Kind: "file", Path: work, Home: "/p", Profile: "prod", Region: "eu-west-1"},
	}
	provider := sighting(rules.Provider, "p", environment...)
	if got := locate(runs.Place{}, provider); got != want {
		t.Errorf("from a provider: %+v", got)
	}

	cli := sighting("", "pulumi up --event-log "+want.EventLog, environment...)
	cli.ParentArgs = strings.Fields("/bin/sst deploy --config ../app/sst.billing.ts")
	want.Config = "/app/sst.billing.ts"
	if got := locate(locate(runs.Place{}, cli), provider); got != want {
		t.Errorf("from the CLI: %+v", got)
	}

	if got := locate(runs.Place{}, sighting("", "pulumi up", "PULUMI_BACKEND_URL=file:///app/.sst")); got.Tool != "sst" || got.Directory != "/app" {
		t.Errorf("before SST 3.7: %+v", got)
	}
}

func FuzzNoPasswordIsNoted(f *testing.F) {
	for _, seed := range [][3]string{
		{"postgres://me:", "@db/state", "up"}, {"s3://state?token=", "&region=x", "-s"}, {"file:///state?key=", "", "-ys"},
		{"azblob://c?sig=", "#x", "--stack=/"}, {"s3://b?endpoint=http://me:", "@host", "-C"},
	} {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, before, after, arguments string) {
		locate(runs.Place{}, sighting("", "pulumi "+arguments, "PULUMI_BACKEND_URL="+before+after))
		// Where the fuzzer puts a text is not known to be a secret's place, but these are.
		for _, address := range []string{"postgres://me:hunter2@db/" + after, "s3://state?sig=hunter2&" + after, "file:///state?key=hunter2&" + after} {
			place := locate(runs.Place{}, sighting("", "pulumi up", "PULUMI_BACKEND_URL="+address))
			if !strings.Contains(after, "hunter2") && strings.Contains(fmt.Sprint(place), "hunter2") {
				t.Errorf("%q gives %+v", address, place)
			}
		}
	})
}
