CREATE TABLE products (id INTEGER PRIMARY KEY, sku VARCHAR(20) NOT NULL UNIQUE);
CREATE TABLE order_lines (
    shop VARCHAR(10) NOT NULL,
    day DATE NOT NULL,
    order_no VARCHAR(10) NOT NULL,
    product_id INTEGER NOT NULL REFERENCES products (id),
    amount DECIMAL(12, 2) NOT NULL
);
CREATE INDEX order_lines_by_day ON order_lines (shop, day);
INSERT INTO products VALUES (1, 'TOASTER'), (2, 'KETTLE');
