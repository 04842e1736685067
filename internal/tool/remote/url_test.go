package remote

import (
	"net/url"
	"strings"
	"testing"
)

var cleanedURLs = map[string]string{
	"s3://bucket":             "s3://bucket",
	"s3://bucket/team/":       "s3://bucket/team",
	"https://api.pulumi.com/": "https://api.pulumi.com",
	"s3://b?region=eu-west-1&endpoint=http://127.0.0.1:8333&disableSSL=true": "s3://b?disableSSL=true&endpoint=http://127.0.0.1:8333&region=eu-west-1",
	"s3://b?endpoint=minio:9000&prefix=a/b/":                                 "s3://b?endpoint=minio:9000&prefix=a/b/",
	"s3://b?endpoint=https://key:hunter2@minio/x%3Fsig=hunter2":              "s3://b?endpoint=https://minio/x",
	"s3://b?endpoint=key:hunter2@minio:9000":                                 "s3://b?endpoint=minio:9000",
	"s3://b?profile=me@corp&role_external_id=hunter2":                        "s3://b?profile=me%40corp",
	"azblob://state?storage_account=acme&sig=hunter2#hunter2":                "azblob://state?storage_account=acme",
	"postgres://me:hunter2@db:5432/state?password=hunter2&sslmode=require":   "postgres://db:5432/state?sslmode=require",
	"https://hunter2@pulumi.example":                                         "https://pulumi.example",

	// These cannot be understood.
	"":                               "",
	"bucket":                         "",
	"s3://b?region=%zz":              "",
	"s3://b\x1b[2J":                  "",
	"postgres://me:12/hunter2@db":    "",
	"postgres://me:a@hunter2/b@db":   "",
	"postgres://me:12?region=x@db":   "",
	"s3://b?endpoint=me:/hunter2@db": "",
}

func TestCleanURL(t *testing.T) {
	for address, want := range cleanedURLs {
		got, err := CleanURL(address)
		if got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q and %v, want %q", address, got, err, want)
		}
	}
}

func FuzzCleanURLIsStableAndPrintable(f *testing.F) {
	for address := range cleanedURLs {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		clean, err := CleanURL(address)
		if err != nil {
			return
		}
		if strings.ContainsFunc(clean, func(r rune) bool { return r <= ' ' || r > '~' }) {
			t.Errorf("%q is not plain text", clean)
		}
		if again, err := CleanURL(clean); again != clean {
			t.Errorf("%q became %q, and then %q (%v)", address, clean, again, err)
		}
	})
}

// The fuzzer chooses what surrounds the secret, in each place where a URL can hold one.
func FuzzCleanURLDropsSecrets(f *testing.F) {
	for _, seed := range []string{"", "/", "?", "#", "@", "%", "%40", "12/", ":", "&region=", "?prefix=", "://", "@host/"} {
		f.Add(seed, "")
		f.Add("", seed)
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const marker = "hunter2"
		secret := before + marker + after
		for _, address := range []string{
			"postgres://me:" + secret + "@db/state",
			"s3://bucket?endpoint=" + url.QueryEscape("https://me:"+secret+"@minio"),
			"s3://bucket?endpoint=" + url.QueryEscape("me:"+secret+"@minio:9000"),
			"s3://bucket?endpoint=" + url.QueryEscape("https://minio?signature="+secret),
			"azblob://state?sig=" + url.QueryEscape(secret),
			"https://pulumi.example#" + secret,
		} {
			clean, err := CleanURL(address)
			if err != nil {
				clean = err.Error()
			}
			if strings.Contains(clean, marker) {
				t.Errorf("%q became %q", address, clean)
			}
		}
	})
}
