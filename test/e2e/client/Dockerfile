FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /client ./test/e2e/client

FROM scratch
COPY --from=build /client /
USER 65532:65532
ENTRYPOINT ["/client"]
