package arguments

// LargestMessageSize is as far as a broker's limit on the size of a message goes, here as in RabbitMQ.
const LargestMessageSize = 512 << 20
