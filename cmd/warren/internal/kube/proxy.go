package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	// These repeat for the broker what the API server does not pass on. It removes Authorization, and it unescapes
	// and cleans the path, which loses the vhost "/" and any name with a slash.
	loginHeader = "X-Warren-Authorization"
	pathHeader  = "X-Warren-Path"

	// maxStatus is the most bytes of a refusal that are read to tell whose it is.
	maxStatus = 64 << 10
)

// ProxyError is the API server's own answer to a request that was meant for the broker.
type ProxyError struct {
	service service
	status  metav1.Status
}

func (e *ProxyError) Error() string {
	text := fmt.Sprintf("the API server does not pass requests on to Service %s/%s: %s", e.service.namespace, e.service.name, e.status.Message)
	if e.status.Reason == metav1.StatusReasonForbidden {
		text += "; ask the cluster's administrator for that right, or give another way to the broker with --url"
	}
	return text
}

// serviceProxy sends requests through the API server, which passes them on to a Service.
type serviceProxy struct {
	service service
	root    url.URL
	api     http.RoundTripper
}

func (c *client) proxyTo(target service) (http.RoundTripper, error) {
	server, _, err := rest.DefaultServerUrlFor(c.config)
	if err != nil {
		return nil, err
	}
	api, err := rest.TransportFor(c.config)
	// RBAC matches this very spelling of the name.
	root := server.JoinPath("api", "v1", "namespaces", target.namespace, "services", target.scheme+":"+target.name+":"+target.port, "proxy")
	root.Path = path.Join("/", root.Path)
	return &serviceProxy{target, *root, api}, err
}

func (p *serviceProxy) RoundTrip(request *http.Request) (*http.Response, error) {
	// Cleaned here, a name such as ".." cannot lead out of the Service, whatever stands before the API server.
	target := p.root
	target.Path, target.RawPath, target.RawQuery = p.root.Path+path.Clean("/"+request.URL.Path), "", request.URL.RawQuery
	request = request.Clone(request.Context())
	request.Header.Set(pathHeader, request.URL.EscapedPath())
	request.Header.Set(loginHeader, request.Header.Get("Authorization"))
	request.Header.Del("Authorization")
	request.URL, request.Host = &target, ""
	response, err := p.api.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxStatus))
	if err != nil {
		return nil, err
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" {
		return nil, &ProxyError{p.service, status}
	}
	refusal := *response
	refusal.Body, refusal.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	refusal.Header.Del("Content-Length")
	return &refusal, nil
}
