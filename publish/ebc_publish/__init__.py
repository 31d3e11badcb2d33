"""ebc-publish: user data into a bucket, vSphere or an ISO."""
