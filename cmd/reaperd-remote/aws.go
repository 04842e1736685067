package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	ssmtypes "github.com/aws/aws-sdk-go-v2/service/ssm/types"
	"github.com/aws/smithy-go/middleware"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
)

var (
	errNoAWSCredentials = noCredentials("AWS credentials cannot be had; they may be missing or have expired")
	errNoAWSProfile     = noCredentials("the deploy's AWS profile is not in your AWS configuration")
	errNoAWSRegion      = failure("no AWS region is set")
	errNoSSTHome        = failure("SST has no home in this AWS account and region")
)

// helperTimeout ends a credential_process that hangs. It must pass while reaperd still waits, because the AWS library does not
// end that helper when its context is cancelled, and it would then outlive this program.
const helperTimeout = 10 * time.Second

func loadSettings(ctx context.Context, profile, region string) (aws.Config, error) {
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithSharedConfigProfile(profile), config.WithRegion(region), config.WithRetryMaxAttempts(attempts),
		config.WithProcessCredentialOptions(func(options *processcreds.Options) { options.Timeout = helperTimeout }))
	if err != nil {
		return settings, explainSettings(err)
	}
	return settings, nil
}

// openS3 opens an S3 bucket. It puts the run's profile and region in the environment, so that a profile or region in
// the URL overrides them, as it did for the CLI.
func openS3(ctx context.Context, address *url.URL, profile, region string) (*bucket, error) {
	for name, value := range map[string]string{"AWS_PROFILE": profile, "AWS_REGION": region} {
		if value != "" && os.Setenv(name, value) != nil {
			return nil, errBadURL
		}
	}
	options, err := s3Options(ctx, address)
	if err != nil {
		return nil, err
	}
	if options.Region == "" {
		return nil, errNoAWSRegion
	}
	if err := checkCredentials(ctx, options.Credentials); err != nil {
		return nil, err
	}
	return newS3Bucket(ctx, address.Host, s3.New(options))
}

// s3Options lets the storage library read the URL, and then adds the limits that it has no parameters for.
func s3Options(ctx context.Context, address *url.URL) (s3.Options, error) {
	translated, err := translateOldParameters(*address)
	if err != nil {
		return s3.Options{}, err
	}
	blobs, err := new(s3blob.URLOpener).OpenBucketURL(ctx, translated)
	if err != nil {
		return s3.Options{}, explainSettings(err)
	}
	var client *s3.Client
	blobs.As(&client)
	options := client.Options()
	options.RetryMaxAttempts = attempts

	query := address.Query()
	if options.Credentials == nil || query.Has("role") { // The URL itself says who the caller is.
		return options, nil
	}
	settings, err := loadSettings(ctx, query.Get("profile"), options.Region)
	options.Credentials = settings.Credentials
	return options, err
}

// translateOldParameters repeats what the Pulumi CLI does to keep URLs from the first AWS library working.
func translateOldParameters(address url.URL) (*url.URL, error) {
	query := address.Query()
	scheme := "https://"
	if query.Has("disableSSL") {
		plain, err := strconv.ParseBool(query.Get("disableSSL"))
		if err != nil {
			return nil, errBadURL
		}
		query.Del("disableSSL")
		query.Set("disable_https", strconv.FormatBool(plain))
		if plain {
			scheme = "http://"
		}
	}
	endpoint := query.Get("endpoint")
	if endpoint != "" && !strings.Contains(endpoint, "://") {
		query.Set("endpoint", scheme+endpoint)
	}
	address.RawQuery = query.Encode()
	return &address, nil
}

// openSSTHome finds the bucket as sst does, but never sets up an account that has none.
func openSSTHome(ctx context.Context, profile, region string) (*bucket, error) {
	settings, err := loadSettings(ctx, profile, region)
	if err != nil {
		return nil, err
	}
	settings.Region = cmp.Or(settings.Region, "us-east-1")
	if err := checkCredentials(ctx, settings.Credentials); err != nil {
		return nil, err
	}
	name, err := sstStateBucket(ctx, ssm.NewFromConfig(settings))
	if err != nil {
		return nil, err
	}
	client := s3.NewFromConfig(settings)
	home, err := newS3Bucket(ctx, name, client)
	if err != nil {
		return nil, err
	}
	home.write = func(ctx context.Context, key string, content []byte, etag string) error {
		input := &s3.PutObjectInput{Bucket: &name, Key: &key, Body: bytes.NewReader(content), ContentType: aws.String("application/json")}
		if etag == "" {
			input.IfNoneMatch = aws.String("*")
		} else {
			input.IfMatch = &etag
		}
		_, err := client.PutObject(ctx, input)
		return err
	}
	return home, nil
}

func sstStateBucket(ctx context.Context, client *ssm.Client) (string, error) {
	answer, err := client.GetParameter(ctx, &ssm.GetParameterInput{Name: aws.String("/sst/bootstrap")})
	if _, missing := errors.AsType[*ssmtypes.ParameterNotFound](err); missing {
		return "", errNoSSTHome
	}
	if err != nil {
		return "", err
	}
	if answer.Parameter == nil {
		return "", errStrangeAnswer
	}
	var bootstrap struct{ State string }
	if json.Unmarshal([]byte(aws.ToString(answer.Parameter.Value)), &bootstrap) != nil || bootstrap.State == "" {
		return "", errStrangeAnswer
	}
	return bootstrap.State, nil
}

func explainSettings(err error) error {
	if _, missing := errors.AsType[config.SharedConfigProfileNotExistError](err); missing {
		return errNoAWSProfile
	}
	return errBadURL
}

// checkCredentials fetches the credentials before the first request. That request's own error would not tell missing
// credentials from a failed connection.
func checkCredentials(ctx context.Context, provider aws.CredentialsProvider) error {
	if provider == nil { // The URL asks for anonymous access.
		return nil
	}
	if _, err := provider.Retrieve(ctx); err != nil {
		return errNoAWSCredentials
	}
	return nil
}

func newS3Bucket(ctx context.Context, name string, client *s3.Client) (*bucket, error) {
	blobs, err := s3blob.OpenBucket(ctx, client, name, nil)
	if err != nil {
		return nil, err
	}
	return &bucket{name: name, blobs: blobs, onlyIfUnchanged: onlyIfUnchangedInS3, beforeList: requireListing}, nil
}

func onlyIfUnchangedInS3(attributes *blob.Attributes) hook {
	return func(as func(any) bool) error {
		var input *s3.DeleteObjectInput
		if !as(&input) {
			return errUnexpected
		}
		input.IfMatch = &attributes.ETag
		return nil
	}
}

// requireListing refuses an answer that is not a whole page of a listing. The AWS library takes an empty body or a web page for
// a folder with nothing in it, which would mean "not locked".
func requireListing(as func(any) bool) error {
	var options *[]func(*s3.Options)
	if !as(&options) {
		return errUnexpected
	}
	check := middleware.InitializeMiddlewareFunc("RequireListing", checkListing)
	*options = append(*options, s3.WithAPIOptions(func(stack *middleware.Stack) error {
		return stack.Initialize.Add(check, middleware.Before)
	}))
	return nil
}

func checkListing(
	ctx context.Context, input middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	output, metadata, err := next.HandleInitialize(ctx, input)
	if err != nil {
		return output, metadata, err
	}
	page, ok := output.Result.(*s3.ListObjectsV2Output)
	if !ok || page.IsTruncated == nil || (*page.IsTruncated && aws.ToString(page.NextContinuationToken) == "") {
		return output, metadata, errStrangeAnswer
	}
	return output, metadata, nil
}
