package management

// RoutePatterns gives every route as "METHOD path".
func RoutePatterns() []string {
	return mapSlice(routes, func(r *route) string { return r.method + " " + r.path })
}
