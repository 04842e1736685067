package main

import (
	"context"
	"net/url"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	azure "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
)

var (
	errNoAzureAccount     = failure("neither the URL nor AZURE_STORAGE_ACCOUNT names the Azure storage account")
	errNoAzureCredentials = noCredentials("there are no Azure credentials, or they have expired")
)

// openAzure opens an Azure container. Like the Pulumi CLI, it does not use the storage library's default opener, which
// refuses a SAS token if the URL names the account.
func openAzure(ctx context.Context, address *url.URL) (*bucket, error) {
	opener := azureblob.URLOpener{MakeClient: azureblob.NewDefaultClient, ServiceURLOptions: *azureblob.NewDefaultServiceURLOptions()}
	if opener.ServiceURLOptions.AccountName == "" && !address.Query().Has("storage_account") {
		return nil, errNoAzureAccount
	}
	blobs, err := opener.OpenBucketURL(ctx, address)
	if err != nil {
		return nil, errBadURL
	}
	return &bucket{name: address.Host, blobs: blobs, onlyIfUnchanged: onlyIfUnchangedInAzure}, nil
}

// limitAzureAttempts works through the context, because the storage library makes Azure's client itself.
func limitAzureAttempts(ctx context.Context) context.Context {
	return policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: attempts - 1})
}

func onlyIfUnchangedInAzure(attributes *blob.Attributes) hook {
	return func(as func(any) bool) error {
		var options *azure.DeleteOptions
		if !as(&options) {
			return errUnexpected
		}
		etag := azcore.ETag(attributes.ETag)
		options.AccessConditions = &azure.AccessConditions{ModifiedAccessConditions: &azure.ModifiedAccessConditions{IfMatch: &etag}}
		return nil
	}
}
